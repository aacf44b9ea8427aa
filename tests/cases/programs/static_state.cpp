//! prints: 7 3
// Expected: prints "7 3". Both variables are internal; a private copy per unit loses the writer's stores and prints "0 1".
#include <cstdio>
#pragma omp begin declare target
static int flag;
static int next() { static int n; return ++n; }
#pragma omp end declare target
int main(int argc, char **) {
  int a = 0, b = 0;
#pragma omp target firstprivate(argc)
  { flag = 6 + argc; next(); next(); }
#pragma omp target map(from : a, b)
  { a = flag; b = next(); }
  printf("%d %d\n", a, b);
}

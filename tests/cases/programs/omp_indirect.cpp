//! prints: 6
// Expected: prints "6". No kernel names twice(): only a host-visible global holds its address, so it is a root and belongs with the indirect caller.
#include <cstdio>
int twice(int x) { return 2 * x; }
#pragma omp declare target to(twice) indirect
#pragma omp begin declare target
int (*fp)(int) = twice;
#pragma omp end declare target
int main() {
  int r = 3;
#pragma omp target map(tofrom : r)
  r = fp(r);
  printf("%d\n", r);
}

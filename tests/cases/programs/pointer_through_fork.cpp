// The runtime's fork takes the function as data, not as something to call back.
//! prints: 1
#include <stdio.h>
#pragma omp begin declare target
static int negated(int x) { return -x; }
int (*chosen[2])(int);
#pragma omp end declare target
int main() {
  int same;
#pragma omp target
  {
    int (*f)(int) = negated;
#pragma omp parallel for firstprivate(f)
    for (int i = 0; i < 2; i++) chosen[i] = f;
  }
#pragma omp target map(from : same)
  same = chosen[0] == negated;
  printf("%d\n", same);
}

//! compile: spmd_at_link.c -o main.o
//! compile: spmd_at_link.c -DLIB -o lib.o
//! needs more on amd22*: 34 VGPRs for 28, in a reduction that is folded further than stock's
//! needs more by kernel on amd22*: the same
//! prints: 9 28
// Expected: prints "9 28". Build twice (with and without -DLIB) and link both at -O2. The first kernel turns SPMD only at link time, so the image must hold the _kernel_environment from that kernel's own unit (mode 3, not 1).
#include <stdio.h>
#pragma omp begin declare target
int nine(void);
#ifdef LIB
int nine(void) { return 9; }
#endif
#pragma omp end declare target
#ifndef LIB
int main(void) {
  int a[8] = {0}, n = 0, sum = 0;
#pragma omp target teams num_teams(1) map(tofrom : a, n)
  {
    n = nine();
#pragma omp parallel for
    for (int i = 0; i < 8; i++) a[i] = i;
  }
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 0; i < 8; i++) sum += a[i];
  printf("%d %d\n", n, sum);
}
#endif

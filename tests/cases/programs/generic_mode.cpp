//! also on nv19: the state machine is then made while compiling
//! needs more by kernel on amd* nv*-lto*: 8 bytes of shared memory, and on NVIDIA registers, as the region is inlined
//! prints: 9 2
// Expected: prints "9 2". At -O2 the second kernel gets a custom state machine at link time, which calls runtime functions that no input refers to.
#include <cstdio>
#include <omp.h>
#pragma omp begin declare target
__attribute__((noinline)) static void opaque(int *p) { __atomic_fetch_add(p, 1, __ATOMIC_RELAXED); asm volatile("" ::: "memory"); }
#pragma omp end declare target
int main() {
  int a[8] = {}, n = 0, m = 0;
#pragma omp target teams num_teams(1) map(tofrom : a, n)
  {
    n = 9;
#pragma omp parallel for
    for (int i = 0; i < 8; i++) a[i] = i;
  }
#pragma omp target teams num_teams(1) map(tofrom : a, m)
  {
    opaque(&m);
#pragma omp parallel for
    for (int i = 0; i < 8; i++) a[i] += i;
    opaque(&m);
  }
  printf("%d %d\n", n, m);
}

// The program overrides one member, which the host link leaves out. Another has an undefined symbol.
//! only on amd19 cpu19-lto nv19-lto: later versions take every member
//! run: ar rcs libmembers.a overridden.o broken.o
//! link: main.o libmembers.a
//! prints: 8 8
//! file: overridden.c
#pragma omp begin declare target
int setting(void) { return 50; }
int hook(void) { return 100; }
#pragma omp end declare target
//! file: broken.c
#pragma omp begin declare target
int missing(void);
int other_hook(void) { return missing(); }
#pragma omp end declare target
//! file: main.c
#include <stdio.h>
#pragma omp begin declare target
int setting(void) { return 5; }
__attribute__((weak)) int hook(void) { return 1; }
__attribute__((weak)) int other_hook(void) { return 2; }
#pragma omp end declare target
int main(void) {
  int x;
#pragma omp target map(from : x)
  x = setting() + hook() + other_hook();
  printf("%d %d\n", x, setting() + hook() + other_hook());
}

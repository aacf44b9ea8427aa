// A call that the optimiser removes still brings in its archive member, and with it a strong hook.
//! only on cpu*: only the CPU device can call host code
//! stock is wrong on cpu19-lto: its wrapper optimises without looking at the libraries
//! compile: main.c -o main.o
//! compile: tracing.c -o tracing.o
//! run: cc -O2 -fPIC -c library.c
//! run: ar rc libtrace.a library.o
//! link: main.o tracing.o -L. -ltrace
//! prints: 7
//! file: main.c
#include <stdio.h>
#pragma omp begin declare target
void trace(void);
int is_tracing(void);
__attribute__((weak)) int hook(void) { return -1; }
#pragma omp end declare target
int main(void) {
  int result;
#pragma omp target map(from: result)
  {
    if (is_tracing()) trace();
    result = hook();
  }
  printf("%d\n", result);
}
//! file: tracing.c
#pragma omp begin declare target
int is_tracing(void) { return 0; }
#pragma omp end declare target
//! file: library.c
int hook(void) { return 7; }
void trace(void) {}

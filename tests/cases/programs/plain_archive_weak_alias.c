// A library without device code replaces a weak alias.
//! only on cpu*: only the CPU device can call host code
//! stock is wrong on cpu19-lto: its wrapper optimises without looking at the libraries
//! compile: main.c -fvisibility=default -o main.o
//! run: cc -O2 -fPIC -c library.c
//! run: ar rc libhook.a library.o
//! link: main.o -L. -lhook
//! not split on cpu*-lto*: a weak alias that a library may replace
//! prints: 101
//! file: main.c
#include <stdio.h>
#pragma omp begin declare target
int base(void);
int fallback(void) { return 2; }
int hook(void) __attribute__((weak, alias("fallback")));
#pragma omp end declare target
int main(void) {
  int result;
#pragma omp target map(from: result)
  result = base() + hook();
  printf("%d\n", result);
}
//! file: library.c
int base(void) { return 100; }
int hook(void) { return 1; }

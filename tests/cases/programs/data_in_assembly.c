// Assembly defines a counter, so its function cannot be copied.
//! only on cpu*: x86 assembly
//! prints: 1 2
//! file: main.c
#include <stdio.h>
#pragma omp begin declare target
__attribute__((noinline)) int next(void) {
  int r;
  __asm__ volatile(".pushsection .data\n1: .long 0\n.popsection\nincl 1b(%%rip)\nmovl 1b(%%rip), %0" : "=r"(r));
  return r;
}
#pragma omp end declare target
int other(void);
int main(void) {
  int r;
#pragma omp target map(from: r)
  r = next();
  printf("%d %d\n", r, other());
}
//! file: other.c
#pragma omp begin declare target
int next(void);
#pragma omp end declare target
int other(void) {
  int r;
#pragma omp target map(from: r)
  r = next();
  return r;
}

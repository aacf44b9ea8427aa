// Assembly calls a function that C calls with a constant.
//! only on cpu*: x86 assembly
//! prints: 8037
//! file: main.c
#include <stdio.h>
#pragma omp begin declare target
int helper(int), by_assembly(int);
#pragma omp end declare target
int main(void) {
  int n = 5, r;
#pragma omp target map(from: r)
  r = helper(1) * 1000 + by_assembly(n);
  printf("%d\n", r);
}
//! file: helper.c
#pragma omp begin declare target
int calls;
__attribute__((used, noinline)) int helper(int x) { return x * 7 + ++calls; }
int by_assembly(int x) {
  int r;
  __asm__ volatile("sub $128, %%rsp\ncall helper\nadd $128, %%rsp"
                   : "=a"(r), "+D"(x) : : "rcx", "rdx", "rsi", "r8", "r9", "r10", "r11", "memory", "cc");
  return r;
}
#pragma omp end declare target

// The optimiser can run the second constructor at link time, but not the first, on which it depends.
//! stock is wrong: it runs the second one first
//! prints: 5 310
//! file: a.cpp
#pragma omp begin declare target
int start = 5;
__attribute__((noinline)) int steps(int n) {
  int count = 0;
  for (; n != 1; count++) n = n % 2 ? 3 * n + 1 : n / 2;
  return count;
}
int base = steps(start);
#pragma omp end declare target
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
extern int base;
__attribute__((noinline)) static int scaled(int x, int factor) {
  return factor == 2 ? x * 2 : *(volatile int *)&x * factor;
}
int total = scaled(base, 2);
#pragma omp end declare target
int main(int count, char **) {
  int first, second;
#pragma omp target map(from: first, second)
  first = base, second = total + scaled(100, count + 2);
  printf("%d %d\n", first, second);
}

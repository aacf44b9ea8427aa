// Inlined into a recursion that is 300 deep, a function's 64 KB array would overflow even a CPU's stack.
//! only on cpu*: a GPU's stack cannot hold the array once
//! prints: 4 88400
//! file: leaf.cpp
#pragma omp begin declare target
double leaf(double x, int n) {
  double w[8192], sum = 0;
  for (int k = 0; k < 8192; k++) w[k] = x + k;
#pragma unroll
  for (int k = 0; k < 40; k++) sum += w[(k * n + (int)x) % 8192] * k;
  return sum;
}
#pragma omp end declare target
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
double leaf(double, int), right(double, int);
__attribute__((noinline)) double left(double x, int depth) {
  return depth ? right(x, depth - 1) * 0.5 + 1 : leaf(x, depth + (int)x);
}
__attribute__((noinline)) double right(double x, int depth) { return left(x, depth) + 2; }
#pragma omp end declare target
int main(int one, char **) {
  double deep, flat;
#pragma omp target map(from : deep)
  deep = left(one, 300 * one);
#pragma omp target map(from : flat)
  flat = leaf(3 + one, 3 + one);
  printf("%g %g\n", deep, flat);
}

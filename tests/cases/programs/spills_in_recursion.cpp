// Inlined into a recursion that is 20,000 deep, a function without arrays would still spill enough to
// overflow a CPU's stack.
//! only on cpu*: a GPU's stack is too small for this depth
//! prints: 4 0.0588352
//! file: leaf.cpp
#pragma omp begin declare target
double leaf(double x, int cells) {
  double sum = 0;
  for (int cell = 0; cell < cells; cell++)
#pragma unroll
    for (int k = 0; k < 100; k++) sum = sum * 0.5 + cell * (1.0 / (x + k));
  return sum;
}
#pragma omp end declare target
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
double leaf(double, int), right(double, int);
__attribute__((noinline)) double left(double x, int depth) {
  return depth ? right(x, depth - 1) * 0.5 + 1 : leaf(x, 3 + (int)x);
}
__attribute__((noinline)) double right(double x, int depth) { return left(x, depth) + 2; }
#pragma omp end declare target
int main(int one, char **) {
  double deep, flat;
#pragma omp target map(from : deep)
  deep = left(one, 20000 * one);
#pragma omp target map(from : flat)
  flat = leaf(3 + one, 3 + one);
  printf("%g %g\n", deep, flat);
}

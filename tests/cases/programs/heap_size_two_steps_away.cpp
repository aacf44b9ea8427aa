// The size that one kernel allocates becomes a constant if a second kernel's argument does, which only
// a third kernel prevents. OpenMP's optimiser would then lose the helper's writes.
//! only on cpu*: only there do the writes get lost
//! prints: 5 3 10
//! file: order.cpp
#pragma omp begin declare target
__attribute__((noinline)) int points(int order) { return order + 1; }
__attribute__((noinline)) int order_of(int kind) { return kind * 2; }
#pragma omp end declare target
//! file: main.cpp
#include <stdio.h>
#include <stdlib.h>
#pragma omp begin declare target
int points(int order), order_of(int kind);
__attribute__((noinline)) static void fill(double *weights, double x) {
  weights[0] = 1 - x, weights[1] = x, weights[2] = x * x;
}
__attribute__((noinline)) double value(double x) {
  double *weights = (double *)malloc(points(2) * sizeof(double));
  fill(weights, x);
  double sum = weights[0] + 2 * weights[1] + 3 * weights[2];
  free(weights);
  return sum;
}
#pragma omp end declare target
int main(int one, char **) {
  double first[4];
  int second, third;
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(from : first)
  for (int i = 0; i < 4; i++) first[i] = value(i + one);
#pragma omp target map(from : second)
  second = points(order_of(1));
#pragma omp target map(from : third)
  third = order_of(one + 4);
  printf("%g %d %d\n", first[0], second, third);
}

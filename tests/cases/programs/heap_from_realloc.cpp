// As `heap_of_known_size`, with memory from a helper that calls `realloc`.
//! only on cpu*: GPUs have no `realloc`
//! prints: 5 53
//! file: value.cpp
#include <stdlib.h>
#pragma omp begin declare target
__attribute__((noinline)) static void fill(double *weights, double x) {
  weights[0] = 1 - x, weights[1] = x, weights[2] = x * x;
}
double *grow(double *, int);
__attribute__((noinline)) double value(double x, int count) {
  double *weights = grow(nullptr, count);
  fill(weights, x);
  double sum = weights[0] + 2 * weights[1] + 3 * weights[2];
  free(weights);
  return sum;
}
#pragma omp end declare target
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
double value(double, int);
#pragma omp end declare target
int main(int one, char **) {
  double first[4], second[4];
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(from : first)
  for (int i = 0; i < 4; i++) first[i] = value(i + one, 3);
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(from : second)
  for (int i = 0; i < 4; i++) second[i] = value(i + one, 2 + one);
  printf("%g %g\n", first[0], second[3]);
}
//! file: grow.cpp
#include <stdlib.h>
#pragma omp begin declare target
double *grow(double *old, int count) { return (double *)realloc(old, count * sizeof(double)); }
#pragma omp end declare target

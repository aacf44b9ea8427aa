// As heap_of_known_size, but the function is a constructor, which other files call through an alias.
//! prints: 5 53
//! file: value.h
#pragma omp begin declare target
struct Value { double sum; Value(double x, int count); };
#pragma omp end declare target
//! file: value.cpp
#include <stdlib.h>
#include "value.h"
#pragma omp begin declare target
__attribute__((noinline)) static void fill(double *weights, double x) {
  weights[0] = 1 - x, weights[1] = x, weights[2] = x * x;
}
__attribute__((noinline)) Value::Value(double x, int count) {
  double *weights = (double *)malloc(count * sizeof(double));
  fill(weights, x);
  sum = weights[0] + 2 * weights[1] + 3 * weights[2];
  free(weights);
}
#pragma omp end declare target
//! file: other.cpp
#include "value.h"
double other(int one) {
  double sums[4];
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(from : sums)
  for (int i = 0; i < 4; i++) { Value value(i + one, 2 + one); sums[i] = value.sum; }
  return sums[3];
}
//! file: main.cpp
#include <stdio.h>
#include "value.h"
double other(int);
int main(int one, char **) {
  double sums[4];
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(from : sums)
  for (int i = 0; i < 4; i++) { Value value(i + one, 3); sums[i] = value.sum; }
  printf("%g %g\n", sums[0], other(one));
}

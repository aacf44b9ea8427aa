// As heap_of_known_size.cpp, but it is the size that comes from a function with two callers.
//! only on cpu*: only there does the program run, and AMD's malloc is left alone
//! prints: 5 5
//! file: value.cpp
#include <stdlib.h>
#pragma omp begin declare target
__attribute__((noinline)) static void fill(double *weights, double x) {
  weights[0] = 1 - x, weights[1] = x, weights[2] = x * x;
}
__attribute__((noinline)) double value(double x, int count) {
  double *weights = (double *)malloc(count * sizeof(double));
  fill(weights, x);
  double sum = weights[0] + 2 * weights[1] + 3 * weights[2];
  free(weights);
  return sum;
}
__attribute__((noinline)) int points(int order) { return order + 1; }
#pragma omp end declare target
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
double value(double, int);
int points(int);
#pragma omp end declare target
int main(int one, char **) {
  double first[4], second[4];
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(from : first)
  for (int i = 0; i < 4; i++) first[i] = value(i + one, points(2));
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(from : second)
  for (int i = 0; i < 4; i++) second[i] = points(i + one);
  printf("%g %g\n", first[0], second[3]);
}

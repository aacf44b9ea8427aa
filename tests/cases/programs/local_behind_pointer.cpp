// A function behind a pointer passes a large array to one that keeps its address only for another
// kernel. On the stack, the array would not fit into what the runtime guesses.
//! same as stock: the function must have all its callers
//! prints: 5 53 16
//! file: shape.cpp
#pragma omp begin declare target
__attribute__((noinline)) void shape(double *weights, double x, double **last) {
  weights[0] = 1 - x, weights[1] = x, weights[2] = x * x;
  if (last) {
    *last = weights;
#pragma omp flush
  }
}
#pragma omp end declare target
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
void shape(double *, double, double **);
static double value(double x) {
  double weights[2500];
  shape(weights, x, nullptr);
  return weights[0] + 2 * weights[1] + 3 * weights[2];
}
static double same(double x) { return x; }
double (*models[2])(double) = {same, value};
#pragma omp end declare target
int main(int one, char **) {
  double values[4], all[12], *last[4];
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(from : values)
  for (int i = 0; i < 4; i++) values[i] = models[one](i + one);
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(from : all, last)
  for (int i = 0; i < 4; i++) shape(all + 3 * i, one + i, last + i);
  printf("%g %g %g\n", values[0], values[3], all[11]);
}

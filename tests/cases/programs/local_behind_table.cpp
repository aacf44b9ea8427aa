// Only the value of a large constant lets `values` go on the stack. On the heap, 22's runtime runs out.
//! not on cpu*: its locals are always on the stack
//! prints: 16386
//! file: options.cpp
#define FOUR(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__
#pragma omp begin declare target
extern const int options[4096] = {0, FOUR(FOUR(FOUR(FOUR(FOUR(1, 2, 3)))))};
#pragma omp end declare target
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
extern const int options[4096];
static void halve(double *values, int n) {
#pragma omp parallel for
  for (int i = 0; i < n; i++)
    values[i] /= 2;
}
double column(int n, int first) {
  double values[64], sum = 0;
  for (int i = 0; i < n; i++)
    values[i] = first + i;
  if (options[0])
    halve(values, n);
  for (int i = 0; i < n; i++)
    sum += values[i * 7 % n];
  return sum;
}
#pragma omp end declare target
double sums[4096];
int main(int one, char **) {
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(sums)
  for (int i = 0; i < 4096; i++)
    sums[i] = column(4 * one, i);
  printf("%g\n", sums[4095]);
}

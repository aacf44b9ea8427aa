// Alone in a unit, each kernel would get its exchange of values inlined many times.
//! only on amd22 nv*: for others, a reduction over an array is like any
//! same as stock on nv*: the kernels share a unit, in which the runtime comes first
//! prints: 1 2
#include <stdio.h>
#define COUNT(counts, n)                                                                           \
  _Pragma("omp target teams distribute parallel for reduction(+ : counts) num_teams(2)")           \
  for (int i = 0; i < n; i++) counts[i % 100] += 1;
static int once(int n) {
  int counts[100] = {0};
  COUNT(counts, n)
  return counts[7];
}
static int twice(int n) {
  int counts[100] = {0};
  COUNT(counts, 2 * n)
  return counts[7];
}
int main(int one, char **_) { printf("%d %d\n", once(100 * one), twice(100 * one)); }

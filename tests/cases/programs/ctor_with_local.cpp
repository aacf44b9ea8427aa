// The constructor's array comes from the runtime, which goes by state that only kernels set.
//! not split on amd* nv*: a device constructor that uses the OpenMP runtime
//! unsplit differs on amd19: offlink writes .init_array itself, so it comes after the other data
//! prints: 1 43
//! file: fill.cpp
#pragma omp begin declare target
void fill(int *values, int step) {
  for (int i = 0; i < 8; i++)
    values[i] = i * step;
}
#pragma omp end declare target
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
void fill(int *, int);
int seed = 6;
struct Table {
  int values[8];
  Table() {
    int plain[8];
    fill(plain, seed);
    for (int i = 0; i < 8; i++)
      values[i] = plain[i] + 1;
  }
} table;
#pragma omp end declare target
int main(int one, char **) {
  int steps[8], last;
#pragma omp target map(from : steps, last)
  fill(steps, one), last = table.values[7];
  printf("%d %d\n", steps[1], last);
}

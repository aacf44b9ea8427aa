// To OpenMP's optimiser, an atomic load is a write. In a function that two kernels call, it keeps the
// first one generic.
//! same as stock on cpu* amd22* nv*: the function must have all its callers
//! needs more on amd19: 32 registers, as the thread's number is passed in the last of those
//! needs more by kernel on amd19: the same
//! prints: 256 1
#include <stdio.h>
#pragma omp begin declare target
__attribute__((noinline)) int peek(int *place) {
  int value;
#pragma omp atomic read
  value = *place;
  return value;
}
__attribute__((noinline)) void count_step(int *steps) {
#pragma omp atomic
  *steps += 1;
}
#pragma omp end declare target
int main(int one, char **) {
  int steps = 0, flag = 1, work[256] = {}, count = 256 * one, sum = 0;
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(work)
  for (int i = 0; i < 4; i++) work[i] = peek(work + i);
#pragma omp target teams num_teams(1) thread_limit(256) map(steps, work, flag)
  {
    count_step(&steps);
    int value = peek(&flag);
#pragma omp parallel for firstprivate(value)
    for (int i = 0; i < count; i++) work[i] = value;
  }
  for (int i = 0; i < count; i++) sum += work[i];
  printf("%d %d\n", sum, steps);
}

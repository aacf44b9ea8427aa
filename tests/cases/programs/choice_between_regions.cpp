// A function that writes nothing decides whether a kernel does what keeps it generic.
//! same as stock: the function must have all its callers
//! prints: 256 1
//! file: choice.cpp
#pragma omp begin declare target
int is_long(int n) {
  int steps = 0;
  for (; n > 1; steps++) n = n & 1 ? 3 * n + 1 : n / 2;
  return steps > 1000;
}
#pragma omp end declare target
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
int is_long(int);
__attribute__((noinline)) void count_step(int *steps) {
#pragma omp atomic
  *steps += 1;
}
void defer(int *count) {
#pragma omp task
  ++*count;
}
#pragma omp end declare target
int main(int one, char **) {
  int steps = 0, work[257] = {}, count = 256 * one, sum = 0;
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(work)
  for (int i = 0; i < 4; i++) work[i] = is_long(count + i);
#pragma omp target teams num_teams(1) thread_limit(256) map(steps, work)
  {
    count_step(&steps);
    if (is_long(1)) defer(work + 256);
#pragma omp parallel for
    for (int i = 0; i < count; i++) work[i] = 1;
  }
  for (int i = 0; i < count; i++) sum += work[i];
  printf("%d %d\n", sum, steps);
}

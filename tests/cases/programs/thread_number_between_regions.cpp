// All threads run the function that counts a step, and it asks which of them is the first. Stock's
// kernel does not pass that number, but happens to have it in the right register.
//! not on cpu*: it has no execution modes
//! prints: 256 1
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
int is_long(int);
__attribute__((noinline)) void count_step(int *steps) {
#pragma omp atomic
  *steps += 1;
}
#pragma omp end declare target
int main(int one, char **) {
  int steps = 0, work[257] = {}, count = 256 * one, sum = 0;
#pragma omp target teams num_teams(1) thread_limit(256) map(steps, work)
  {
    count_step(&steps);
    work[256] = is_long(one);
#pragma omp parallel for
    for (int i = 0; i < count; i++) work[i] = 1;
  }
  for (int i = 0; i < count; i++) sum += work[i];
  printf("%d %d\n", sum, steps);
}
//! file: other.cpp
#include <omp.h>
#pragma omp begin declare target
__attribute__((noinline)) int is_long(int n) { return omp_get_thread_num() > n; }
#pragma omp end declare target
int other(int count) {
  int work[4];
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(work)
  for (int i = 0; i < 4; i++) work[i] = is_long(count + i);
  return work[0];
}

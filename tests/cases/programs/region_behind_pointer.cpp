// A kernel reaches its parallel region through a pointer, after a function that another kernel calls.
//! same as stock on cpu* amd22* nv*: the function must have all its callers
//! needs more on amd19: 32 registers, as the thread's number is passed in the last of those
//! needs more by kernel on amd19: the same
//! prints: 256 256 1
//! file: library.cpp
#pragma omp begin declare target
__attribute__((noinline)) int reserve(int *top, int count) { return (*top += count) - count; }
void apply(void (*function)(int *, int), int *work, int count) { function(work, count); }
#pragma omp end declare target
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
int reserve(int *, int);
void apply(void (*)(int *, int), int *, int);
static void fill(int *work, int count) {
#pragma omp parallel for firstprivate(work, count)
  for (int i = 0; i < count; i++) work[i] = 1;
}
__attribute__((noinline)) void count_step(int *steps) {
#pragma omp atomic
  *steps += 1;
}
#pragma omp end declare target
int main(int one, char **) {
  int top = 0, tops[4] = {}, steps = 0, work[512] = {}, count = 256 * one, sum = 0;
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(tops)
  for (int i = 0; i < 4; i++) reserve(tops + i, count);
#pragma omp target teams num_teams(1) thread_limit(256) map(top, steps, work)
  {
    count_step(&steps);
    apply(fill, work + reserve(&top, count), count);
  }
  for (int i = 0; i < count; i++) sum += work[i];
  printf("%d %d %d\n", sum, top, steps);
}

// A parallel kernel keeps a serial one generic, and that keeps a third generic, by the functions that
// they share. Otherwise all threads of the third would run its sequential atomic.
//! not on cpu*: its kernels have no modes
//! same as stock on amd22* nv*: no kernel may change its mode
//! needs more on amd19: 32 registers, as the thread's number is passed in the last of those
//! needs more by kernel on amd19: the same
//! prints: 1 256 256 7 0
//! file: pool.cpp
#pragma omp begin declare target
__attribute__((noinline)) int reserve(int *top, int count) { return (*top += count) - count; }
__attribute__((noinline)) void clear(int *top) { *top = 0; }
#pragma omp end declare target
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
int reserve(int *top, int count);
void clear(int *top);
__attribute__((noinline)) void count_step(int *steps) {
#pragma omp atomic
  *steps += 1;
}
#pragma omp end declare target
int main(int one, char **) {
  int steps = 0, top = 0, work[512] = {}, count = 256 * one, sum = 0, serial = 5, tops[4] = {1, 2, 3, 4};
#pragma omp target teams num_teams(1) thread_limit(256) map(top, work, steps)
  {
    count_step(&steps);
    int at = reserve(&top, count);
#pragma omp parallel for firstprivate(at)
    for (int i = 0; i < count; i++) work[at + i] = 1;
  }
#pragma omp target map(serial)
  { clear(&serial); reserve(&serial, 6 + one); }
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(tops)
  for (int i = 0; i < 4; i++) clear(tops + i);
  for (int i = 0; i < count; i++) sum += work[i];
  printf("%d %d %d %d %d\n", steps, sum, top, serial, tops[3]);
}

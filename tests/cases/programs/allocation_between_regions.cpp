// Two kernels allocate, which keeps the first one generic. With all its threads running the
// sequential part, LLVM would have each of them count a step.
//! same as stock on amd22*: the runtime's allocator must have all its callers
//! needs more on amd19: 32 registers, as the thread's number is passed in the last of those
//! needs more by kernel on amd19: the same
//! needs more on nv*: 37 registers for 26, as with stock if the kernel is alone; its region is called by name
//! needs more by kernel on nv*: the same
//! prints: 256 1 0
//! file: other.cpp
#include <stdlib.h>
int other() {
  int found[4] = {};
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(found)
  for (int i = 0; i < 4; i++) {
    int *room = (int *)malloc(400 + found[i]);
    room[found[i]] = 0;
    found[i] = room[found[i] * 2];
    free(room);
  }
  return found[3];
}
//! file: main.cpp
#include <stdio.h>
#include <stdlib.h>
#pragma omp begin declare target
__attribute__((noinline)) void count_step(int *steps) {
#pragma omp atomic
  *steps += 1;
}
#pragma omp end declare target
int other();
int main(int one, char **) {
  int steps = 0, place = 1, work[256] = {}, count = 256 * one, sum = 0;
#pragma omp target teams num_teams(1) thread_limit(256) map(steps, work, place)
  {
    count_step(&steps);
    int *room = (int *)malloc(4 * count);
    room[one] = 1;
    int value = room[place];
#pragma omp parallel for firstprivate(value)
    for (int i = 0; i < count; i++) work[i] = value;
  }
  for (int i = 0; i < count; i++) sum += work[i];
  printf("%d %d %d\n", sum, steps, other());
}

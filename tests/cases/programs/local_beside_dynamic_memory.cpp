// The first launch needs nearly all of a team's memory. If only its first thread called `spread`,
// the optimiser would put `room` there too. So it would if it knew what `is_on` returns.
//! not on cpu*: the CPU has no such memory
//! prints: 7 1 1
//! file: library.cpp
#pragma omp begin declare target
__attribute__((noinline)) void keep(int *room, int **last) {
  *last = room;
#pragma omp flush
}
__attribute__((noinline)) int spread(int n, int **last) {
  int room[1024];
  for (int i = 0; i < n; i++)
    room[i] = i + n;
  if (n > 100)
    keep(room, last);
  return room[n - 1];
}
#pragma omp end declare target
//! file: switch.cpp
#pragma omp begin declare target
bool is_on(int level) { return level > 3; }
#pragma omp end declare target
//! file: main.cpp
#include <omp.h>
#include <stdio.h>
#pragma omp begin declare target
int spread(int, int **);
bool is_on(int);
#pragma omp end declare target
int main(int one, char **) {
  int a, b[2], *last[2];
#pragma omp target teams num_teams(1) thread_limit(64) ompx_dyn_cgroup_mem(62000) map(from : a, last)
  {
    volatile int *scratch = (int *)llvm_omp_target_dynamic_shared_alloc();
    scratch[15000] = spread(4 * one, last);
    a = scratch[15000];
  }
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(from : b, last)
  for (int i = 0; i < 2; i++)
    b[i] = is_on(2) ? spread(6 * one, last + i) : i;
#pragma omp target map(one)
  one = is_on(4 * one);
  printf("%d %d %d\n", a, b[1], one);
}

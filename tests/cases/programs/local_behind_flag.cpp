// The first launch fits only if the optimiser sees that `level` is never 3, and drops the large local.
//! not on cpu*: the CPU has no such memory
//! prints: 7
//! file: library.cpp
#pragma omp begin declare target
__attribute__((noinline)) void keep(int *room, int **last) {
  *last = room;
#pragma omp flush
}
__attribute__((noinline)) int large(int n, int **last) {
  int room[2048];
  for (int i = 0; i < n; i++)
    room[i] = i + n;
  if (n > 6)
    keep(room, last);
  return room[n - 1];
}
int &level() {
  static int value;
  return value;
}
#pragma omp end declare target
//! file: main.cpp
#include <omp.h>
#include <stdio.h>
#pragma omp begin declare target
int large(int, int **), &level();
#pragma omp end declare target
int main(int one, char **) {
  int a, *last[1];
#pragma omp target teams num_teams(1) thread_limit(64) ompx_dyn_cgroup_mem(60000) map(from : a, last)
  {
    volatile int *scratch = (int *)llvm_omp_target_dynamic_shared_alloc();
    scratch[14000] = level() == 3 ? large(4 * one, last) : 7;
    a = scratch[14000];
  }
#pragma omp target
  level() = 1;
  printf("%d\n", a);
}

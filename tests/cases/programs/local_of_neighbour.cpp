// Without the last kernel, `large` would have its local in a block that the first kernel gets too.
//! only on amd19: only LLVM 19 for AMD puts it into that block
//! same as stock: a unit must know just as much as the whole program
//! prints: 7 4 8 3
//! file: library.cpp
#pragma omp begin declare target
__attribute__((noinline)) void keep(int *room, int **last) {
  *last = room;
#pragma omp flush
}
template <int N> static int work(int n, int **last) {
  int room[N];
  for (int i = 0; i < n; i++)
    room[i] = i + n;
  if (n > 6)
    keep(room, last);
  return room[n - 1];
}
__attribute__((noinline)) int small(int n, int **last) { return work<8>(n, last); }
__attribute__((noinline)) int large(int n, int **last) { return work<2048>(n, last); }
#pragma omp end declare target
//! file: main.cpp
#include <omp.h>
#include <stdio.h>
#pragma omp begin declare target
int small(int, int **), large(int, int **);
#pragma omp end declare target
int main(int one, char **) {
  int a, b, c, d[2], *last[2];
#pragma omp target teams num_teams(1) thread_limit(64) ompx_dyn_cgroup_mem(60000) map(from : a, last)
  {
    volatile int *scratch = (int *)llvm_omp_target_dynamic_shared_alloc();
    scratch[14000] = small(4 * one, last);
    a = scratch[14000];
  }
#pragma omp target map(from : b, last)
  b = small(one, last) + large(2 * one, last);
#pragma omp target map(from : c, last)
  c = small(2 * one, last) + large(3 * one, last);
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(from : d, last)
  for (int i = 0; i < 2; i++)
    d[i] = large(one + i, last + i);
  printf("%d %d %d %d\n", a, b, c, d[1]);
}

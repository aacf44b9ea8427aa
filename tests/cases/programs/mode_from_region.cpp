// A function in a parallel region sets the team variable that keeps the kernel generic. If a unit
// saw only this kernel's call, all threads would run the serial region.
//! same as stock on amd22*: a unit must know just as much as the whole program
//! prints: 8 256
//! file: library.cpp
#include <omp.h>
#pragma omp begin declare target
int wanted [[clang::loader_uninitialized]];
#pragma omp allocate(wanted) allocator(omp_pteam_mem_alloc)
__attribute__((noinline)) void want(int n) {
  if (omp_get_thread_num() == 0)
    wanted = n;
}
int asked() { return wanted; }
#pragma omp end declare target
int other(int n) {
#pragma omp target parallel num_threads(1) map(n)
  want(n), n = asked();
  return n;
}
//! file: main.cpp
#include <omp.h>
#include <stdio.h>
#pragma omp begin declare target
void want(int);
int asked();
#pragma omp end declare target
int other(int);
int main(int one, char **) {
  int steps = 0, count = other(256 * one);
#pragma omp target teams num_teams(1) thread_limit(256) map(steps)
  {
#pragma omp parallel
    want(0);
    if (asked())
      omp_set_num_threads(asked());
#pragma omp parallel for if (count > 1000)
    for (int i = 0; i < 8; i++) {
#pragma omp atomic
      steps += 1;
    }
  }
  printf("%d %d\n", steps, count);
}

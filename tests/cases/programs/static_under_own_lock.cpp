// Two threads hand `carry` to each other. Once the unit has dropped `printf`, LLVM 22 takes the helpers
// to leave it alone.
//! only on cpu*: the threads of one wave cannot wait for each other
//! prints: 101
//! file: library.cpp
#include <stdio.h>
#pragma omp begin declare target
int turn;
__attribute__((noinline)) void wait_for(int wanted, bool is_verbose) {
  if (is_verbose)
    printf("waiting for %d\n", wanted);
  while (__atomic_load_n(&turn, __ATOMIC_ACQUIRE) != wanted) {}
}
__attribute__((noinline)) void pass_on(int next, bool is_verbose) {
  if (is_verbose)
    printf("passing to %d\n", next);
  __atomic_store_n(&turn, next, __ATOMIC_RELEASE);
}
#pragma omp end declare target
//! file: reset.cpp
#pragma omp begin declare target
void wait_for(int, bool), pass_on(int, bool);
#pragma omp end declare target
void reset(bool is_verbose) {
#pragma omp target
  pass_on(0, is_verbose), wait_for(0, is_verbose);
}
//! file: main.cpp
#include <omp.h>
#include <stdio.h>
#pragma omp begin declare target
void wait_for(int, bool), pass_on(int, bool);
static int exchange(int thread, int start) {
  static int carry;
  if (thread == 0)
    return carry = start, pass_on(1, false), wait_for(2, false), carry;
  return wait_for(1, false), carry += 100, pass_on(2, false), 0;
}
#pragma omp end declare target
void reset(bool);
int main(int one, char **) {
  int results[2];
  reset(one > 1);
#pragma omp target parallel num_threads(2) map(from : results)
  results[omp_get_thread_num()] = exchange(omp_get_thread_num(), one);
  printf("%d\n", results[0]);
}

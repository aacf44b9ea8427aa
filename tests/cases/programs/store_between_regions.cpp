// A team's first thread loads and stores in a function that another kernel calls too. If all threads
// ran it, some would load after the store.
//! same as stock on cpu* amd22* nv*: the function must have all its callers
//! needs more on amd19: 32 registers, as the thread's number is passed in the last of those
//! needs more by kernel on amd19: the same
//! prints: 256 256 256
//! file: reserve.cpp
#pragma omp begin declare target
__attribute__((noinline)) int reserve(int *top, int count) {
  int at = *top;
  *top = at + count;
  return at;
}
#pragma omp end declare target
//! file: other.cpp
#pragma omp begin declare target
int reserve(int *, int);
#pragma omp end declare target
int other(int count) {
  int tops[4] = {};
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(tops)
  for (int i = 0; i < 4; i++) reserve(tops + i, count);
  return tops[3];
}
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
int reserve(int *, int);
#pragma omp end declare target
int other(int);
int main(int one, char **) {
  int top = 0, work[512] = {}, count = 256 * one, sum = 0;
#pragma omp target teams num_teams(1) thread_limit(256) map(top, work)
  {
    int at = reserve(&top, count);
#pragma omp parallel for firstprivate(at)
    for (int i = 0; i < count; i++) work[at + i] = 1;
  }
  for (int i = 0; i < count; i++) sum += work[i];
  printf("%d %d %d\n", sum, top, other(count));
}

// The compiler lets all threads of the first kernel run `spread`, yet the optimiser takes that for
// the first thread's. Without the other caller, it would give them one `room` between them.
//! not on cpu*: the CPU has no modes
//! same as stock: a unit must know just as much as the whole program
//! prints: 512 1
//! file: library.cpp
#pragma omp begin declare target
int *volatile last;
__attribute__((noinline)) int pick(int *room, int n) {
  if (n > 1000)
    last = room;
  return room[n & 1];
}
__attribute__((noinline)) int spread(int n) {
  int room[2] = {n, n};
  return pick(room, n);
}
#pragma omp end declare target
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
[[omp::assume("ompx_spmd_amenable")]] int spread(int);
#pragma omp end declare target
int main(int one, char **) {
  int a[256], b[2], sum = 0;
#pragma omp target teams num_teams(1) thread_limit(256) map(from : a)
  {
    int value = a[0] = spread(2 * one);
#pragma omp parallel for firstprivate(value)
    for (int i = 0; i < 256; i++)
      a[i] = value;
  }
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(from : b)
  for (int i = 0; i < 2; i++)
    b[i] = spread(i * one);
  for (int value : a)
    sum += value;
  printf("%d %d\n", sum, b[1]);
}

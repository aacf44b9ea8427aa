// LLVM 19 overlooks shared memory, here the scheduler's, that lies two calls behind a pointer. The
// program works only because other kernels put that memory into the common block.
//! only on amd*: the block is AMD's
//! same as stock on amd19: the last kernel needs the whole block
//! prints: 12 12
#include <stdio.h>
#pragma omp begin declare target
__attribute__((noinline)) void scale(const int *from, int count, int *to) {
#pragma omp for schedule(dynamic, 4)
  for (int i = 0; i < count; i++) to[i] = from[i] * 2;
}
void copy(const int *from, int count, int *to) {
#pragma omp for
  for (int i = 0; i < count; i++) to[i] = from[i];
}
void twice(const int *from, int count, int *to) { scale(from, count, to), scale(to, count, to); }
void (*table[])(const int *, int, int *) = {copy, twice};
#pragma omp end declare target
int main(int one, char **) {
  int given[64], direct[64], indirect[64];
  for (int i = 0; i < 64; i++) given[i] = i;
#pragma omp target parallel num_threads(64) map(given, direct)
  scale(given, 64, direct);
#pragma omp target parallel num_threads(64) map(direct)
  scale(direct, 32, direct);
#pragma omp target parallel num_threads(64) map(given, indirect)
  table[one](given, 64, indirect);
  printf("%d %d\n", direct[3], indirect[3]);
}

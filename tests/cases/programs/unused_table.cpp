// A table that nothing uses hides these functions' callers from OpenMP's optimiser. Otherwise all threads
// would run the serial region, and all levels of the recursion would share one local.
//! same as stock on cpu* amd22* nv*: a unit must know just as much as the whole program
//! unsplit differs on nv19-lto: stock drops the table before it optimises
//! cannot run on nv*: with -foffload-lto the table goes first, and stock makes those mistakes
//! prints: 8 256 10
//! file: library.cpp
#pragma omp begin declare target
__attribute__((noinline)) int reserve(int *top, int count) { return (*top += count) - count; }
static int *volatile last;
__attribute__((noinline)) void add(int *to, int n) { *to += n; }
int walk(int *top, int n) {
  int mine = n;
  if (n) last = &mine, add(&mine, walk(top, n - 1)), last = nullptr;
  return mine;
}
int reset(int *top, int n) { return *top = n; }
int never_called(int which, int *top, int n) {
  int (*const table[])(int *, int) = {reserve, walk, reset};
  return table[which](top, n);
}
#pragma omp end declare target
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
int reserve(int *, int), walk(int *, int);
#pragma omp end declare target
int main(int one, char **) {
  int steps = 0, top = 0, total = 0, count = 256 * one;
#pragma omp target teams num_teams(1) thread_limit(256) map(top, steps, total)
  {
    reserve(&top, count), total = walk(nullptr, 3 + one);
#pragma omp parallel for if (count > 1000)
    for (int i = 0; i < 8; i++) {
#pragma omp atomic
      steps += 1;
    }
  }
  printf("%d %d %d\n", steps, top, total);
}

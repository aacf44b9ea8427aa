// Only unused stores keep the first kernel generic, and the second one's array off a guessed stack.
// They depend on a variable that the host can set, and on one that other unused code sets.
//! only on cpu* amd*: with -foffload-lto such code goes first, and stock makes those mistakes
//! same as stock on amd19: a unit must know just as much as the whole program
//! prints: 8 17997000
//! file: library.cpp
#include <omp.h>
#pragma omp begin declare target
int from_host;
int *volatile last;
static int &value(int which) {
  static int cap, level, from_unused;
  return which == 0 ? cap : which == 1 ? level : from_unused;
}
int limit(int n) { return value(0) ? omp_set_num_threads(n), n : n; }
bool is_tracing() { return value(1); }
static void set_cap(int n) {
  if (from_host && value(2))
    value(0) = n;
}
static void set_level(int n) { value(1) = n; }
static void allow(int n) { value(2) = n; }
static void ignore(int) {}
void never_called(int which, int n) {
  void (*const table[])(int) = {set_cap, set_level, ignore};
  table[which](n);
}
static void forbid(int) { value(2) = 0; }
void nor_this(int which, int n) {
  void (*const table[])(int) = {allow, forbid, forbid};
  table[which](n);
}
#pragma omp end declare target
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
int limit(int n);
bool is_tracing();
extern int *volatile last;
int work(int n) {
  int room[6000], sum = 0;
  for (int i = 0; i < n; i++)
    room[i] = i;
  if (is_tracing())
    last = room;
  for (int i = 0; i < n; i++)
    sum += room[i * 7 % n];
  return sum;
}
int same(int n) { return n; }
int (*table[])(int) = {same, work};
#pragma omp end declare target
int main(int one, char **) {
  int steps = 0, top = 5, count = 256 * one, sums[4];
#pragma omp target teams num_teams(1) thread_limit(256) map(top, steps)
  {
    top = limit(top);
#pragma omp parallel for if (count > 1000)
    for (int i = 0; i < 8; i++) {
#pragma omp atomic
      steps += 1;
    }
  }
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(from : sums)
  for (int i = 0; i < 4; i++)
    sums[i] = table[one](6000 * one);
  printf("%d %d\n", steps, sums[3]);
}

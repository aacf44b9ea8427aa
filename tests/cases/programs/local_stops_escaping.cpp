// If only the first kernel called `greater`, `own` would be seen not to escape, and go on the stack.
// All threads would then run `bound`, but only the first would write through `room`.
//! only on amd*: the CPU has no modes, and one GPU shows the rule
//! same as stock: a unit must know just as much as the whole program
//! prints: 33280 130 3
//! file: greater.cpp
#pragma omp begin declare target
const int *greater(const int *floor, const int *candidates, int count) {
  for (int i = 0; i < count; i++)
    if (candidates[i] > *floor) return candidates + i;
  return floor;
}
#pragma omp end declare target
//! file: other.cpp
const int *greater(const int *, const int *, int);
int other(int count) {
  int values[4] = {1, 2, 3, 4}, found[2];
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(values, found)
  for (int i = 0; i < 2; i++) found[i] = *greater(values + i, values, count);
  return found[1];
}
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
const int *greater(const int *, const int *, int);
inline int bound(const int *floor, int *scratch, int size) {
  int own[4] = {}, *room = size <= 4 ? own : scratch;
  room[size - 1] = 128;
  return *greater(floor, own, 0) + own[size / 2];
}
#pragma omp end declare target
int other(int);
int main(int one, char **) {
  int work[256], scratch[64], floor[1] = {2}, bounds[3], sum = 0;
#pragma omp target teams num_teams(1) thread_limit(256) map(work, scratch, floor)
  {
    int value = bound(floor, scratch, 2 * one);
#pragma omp parallel for firstprivate(value)
    for (int i = 0; i < 256; i++) work[i] = value;
  }
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(bounds, scratch, floor)
  for (int i = 0; i < 3; i++) bounds[i] = bound(floor, scratch, 2 * one);
  for (int value : work) sum += value;
  printf("%d %d %d\n", sum, bounds[2], other(4 * one));
}

// A recursive function passes on a local's address. One kernel calls it from its first thread alone.
//! same as stock: the function must have all its callers
//! prints: 12 12
//! file: search.cpp
#pragma omp begin declare target
struct Path { int value; const Path *up; };
int search(const Path *up, int depth) {
  Path here{depth, up};
  if (depth) return search(&here, depth - 1) + here.value;
  int sum = 0, steps = 0;
  for (const Path *at = &here; at && steps < 20; at = at->up, steps++) sum += at->value;
  return sum;
}
#pragma omp end declare target
//! file: parallel.cpp
#pragma omp begin declare target
int search(const struct Path *, int);
#pragma omp end declare target
int in_parallel(int depth) {
  int found[4];
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(from : found)
  for (int i = 0; i < 4; i++) found[i] = search(nullptr, depth + i);
  return found[0];
}
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
int search(const struct Path *, int);
#pragma omp end declare target
int in_parallel(int);
int main(int one, char **) {
  int found, depth = 2 + one;
#pragma omp target map(from : found)
  found = search(nullptr, depth);
  printf("%d %d\n", found, in_parallel(depth));
}

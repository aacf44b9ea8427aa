// As frames_behind_pointer.hip, with arrays that reach the stack only at link time.
//! same as stock: the function must have all its callers
//! prints: 100410 32092
//! file: fill.cpp
#pragma omp begin declare target
void fill(int *w, int count, int seed) { for (int k = 0; k < count; k++) w[k] = (k + seed) % 97; }
#pragma omp end declare target
//! file: solve.cpp
#pragma omp begin declare target
void fill(int *, int, int);
template <int Seed> int solve(int i) {
  int w[2400], sum = 0;
  fill(w, 2400, i + Seed);
#pragma clang loop unroll(full)
  for (int k = 0; k < 128; k++) sum += w[(k * 5 + i) % 2400] * (k + 1) % (i + k + 500);
  return sum;
}
template int solve<1>(int);
template int solve<2>(int);
#pragma omp end declare target
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
template <int> int solve(int);
static int full(int i) { return solve<1>(i) + solve<2>(i) + solve<2>(i + 1); }
static int none(int i) { return i; }
int (*models[2])(int) = {none, full};
#pragma omp end declare target
int main(int one, char **) {
  int first[4], second[4];
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(from : first)
  for (int i = 0; i < 4; i++) first[i] = models[one](i);
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(from : second)
  for (int i = 0; i < 4; i++) second[i] = solve<1>(one + i);
  printf("%d %d\n", first[0], second[0]);
}

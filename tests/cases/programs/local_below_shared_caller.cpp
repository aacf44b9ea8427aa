// `room` is too large for a guessed stack. Only the second kernel shows that its address may escape,
// and only through the caller of the function that has it.
//! same as stock: a unit must know just as much as the whole program
//! prints: 1249.5 4.5
//! file: library.cpp
#pragma omp begin declare target
__attribute__((noinline)) void report(double *room, double **last) {
  *last = room;
#pragma omp flush
}
__attribute__((noinline)) double work(int n, double **last) {
  double room[2500], sum = 0;
  for (int i = 0; i < n; i++)
    room[i] = i;
  if (last)
    report(room, last);
  for (int i = 0; i < n; i++)
    sum += room[i * 7 % n];
  return sum;
}
double mean(int n, double **last) { return work(n, last) / n; }
#pragma omp end declare target
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
double mean(int, double **);
static double model(int n) { return mean(n, nullptr); }
static double same(int n) { return n; }
double (*models[])(int) = {same, model};
#pragma omp end declare target
int main(int one, char **) {
  double a[4], b[4], *last[4];
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(from : a)
  for (int i = 0; i < 4; i++)
    a[i] = models[one](2500 * one);
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(from : b, last)
  for (int i = 0; i < 4; i++)
    b[i] = mean(10 * one, last + i);
  printf("%g %g\n", a[3], b[3]);
}

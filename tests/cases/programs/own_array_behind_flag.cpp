// Unless the optimiser knows that `is_wide` is never set, only the first thread writes to `own`.
//! prints: 1152
//! file: options.cpp
#pragma omp begin declare target
static int &option() {
  static int value;
  return value;
}
int is_wide() { return option(); }
void set_wide(int value) { option() = value; }
#pragma omp end declare target
void reset() {
#pragma omp target
  set_wide(0);
}
//! file: library.cpp
#pragma omp begin declare target
int is_wide();
int middle_square(int *scratch, int n) {
  int own[8] = {}, *room = is_wide() ? scratch : own;
  for (int i = 0; i < n; i++)
    room[i] = i * i;
  return room[n / 2];
}
#pragma omp end declare target
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
int middle_square(int *, int);
#pragma omp end declare target
void reset();
int main(int one, char **) {
  int results[128], scratch[64], sum = 0;
  reset();
#pragma omp target teams num_teams(1) thread_limit(128) map(results, scratch)
  {
    int value = middle_square(scratch, 6 * one);
#pragma omp parallel for firstprivate(value)
    for (int i = 0; i < 128; i++)
      results[i] = value;
  }
  for (int value : results)
    sum += value;
  printf("%d\n", sum);
}

// If all threads ran the sequential part, each would have its own bounds, and only the first would get
// them filled in. All would also run the region that its `if` makes serial.
//! same as stock: the function must have all its callers
//! prints: 256 8 260
//! file: bounds.cpp
#pragma omp begin declare target
void bounds(int count, int *low, int *high) { *low = count / 256, *high = count + 1; }
#pragma omp end declare target
//! file: other.cpp
#pragma omp begin declare target
void bounds(int, int *, int *);
#pragma omp end declare target
int other(int count) {
  int ends[8] = {};
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(ends)
  for (int i = 0; i < 4; i++) bounds(count + i, ends + i, ends + 4 + i);
  return ends[7];
}
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
void bounds(int, int *, int *);
#pragma omp end declare target
int other(int);
int main(int one, char **) {
  int work[512] = {}, count = 256 * one, steps = 0, sum = 0;
#pragma omp target teams num_teams(1) thread_limit(256) map(work, steps)
  {
    int low = 0, high = 0;
    bounds(count, &low, &high);
#pragma omp parallel for firstprivate(low, high)
    for (int i = low; i < high; i++) work[i] = 1;
#pragma omp parallel for if (count > 1000)
    for (int i = 0; i < 8; i++) {
#pragma omp atomic
      steps += 1;
    }
  }
  for (int done : work) sum += done;
  printf("%d %d %d\n", sum, steps, other(count));
}

// If only the first kernel asked for the number of threads, the optimiser would know the answer and
// drop the `critical`. All threads would then run the serial region.
//! only on amd* nv22*: the CPU has no modes, and LLVM 19 has no `critical` for NVIDIA
//! same as stock: a unit must know just as much as the whole program
//! prints: 8 1 4
//! file: other.cpp
#include <omp.h>
int other() {
  int counts[4];
#pragma omp target parallel num_threads(4) map(from : counts)
  counts[omp_get_thread_num()] = omp_get_num_threads();
  return counts[0];
}
//! file: main.cpp
#include <omp.h>
#include <stdio.h>
static void locked(int *top) {
#pragma omp critical
  ++*top;
}
int other();
int main(int count, char **) {
  int steps = 0, top = 0;
#pragma omp target teams num_teams(1) thread_limit(128) map(steps, top)
  {
    if (omp_get_num_threads() > 1)
      locked(&top);
    else
      top++;
#pragma omp parallel for if (count > 1000)
    for (int i = 0; i < 8; i++) {
#pragma omp atomic
      steps += 1;
    }
  }
  printf("%d %d %d\n", steps, top, other());
}

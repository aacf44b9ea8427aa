// The runtime calls a task through a pointer, so LLVM 19 overlooks the variable that its helper uses.
//! only on amd19: the fault is this LLVM's, and tasks crash with LLVM 22's runtime
//! not split: shared memory that LLVM may overlook
//! prints: 7 8
#include <omp.h>
#include <stdio.h>
#pragma omp begin declare target
[[clang::loader_uninitialized]] int kept[1024];
#pragma omp allocate(kept) allocator(omp_pteam_mem_alloc)
__attribute__((noinline)) int exchange(int i, int value) {
  int old = kept[i];
  return kept[i] = value, old;
}
#pragma omp end declare target
int main(int one, char **) {
  int direct, deferred;
#pragma omp target parallel num_threads(1) map(from : direct)
  exchange(one, 7), direct = exchange(one, 0);
#pragma omp target map(from : deferred)
  {
    exchange(0, 0);
#pragma omp task shared(deferred)
    exchange(one, 8), deferred = exchange(one, 0);
#pragma omp taskwait
  }
  printf("%d %d\n", direct, deferred);
}

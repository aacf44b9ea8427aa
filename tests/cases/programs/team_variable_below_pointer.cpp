// LLVM 19 overlooks the variable in the kernel that calls through the table. That function cannot be
// cut from its callers, as it uses the runtime.
//! only on amd*: the block is AMD's
//! not split on amd19: shared memory that LLVM may overlook
//! prints: 7 8
#include <omp.h>
#include <stdio.h>
#pragma omp begin declare target
int kept [[clang::loader_uninitialized]];
#pragma omp allocate(kept) allocator(omp_pteam_mem_alloc)
__attribute__((noinline)) int exchange(int value) {
  int old = kept;
  return kept = value, old;
}
int same(int x) { return x; }
int through(int x) { return exchange(x), exchange(0) + omp_get_thread_num(); }
int (*table[])(int) = {same, through};
#pragma omp end declare target
int main(int one, char **) {
  int direct, indirect;
#pragma omp target parallel num_threads(1) map(from : direct)
  exchange(7), direct = exchange(0);
#pragma omp target parallel num_threads(1) map(from : indirect)
  exchange(0), indirect = table[one](8);
  printf("%d %d\n", direct, indirect);
}

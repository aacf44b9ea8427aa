// A variable in constant memory has its value only because the optimiser runs its constructor.
//! only on amd22*: where stock is known to run it
//! not split: a constructor of a variable in constant memory
//! prints: 42
//! file: doubled.h
#include <omp.h>
#pragma omp begin declare target
struct Doubled { int value; Doubled(int); };
#pragma omp end declare target
//! file: doubled.cpp
#include "doubled.h"
#pragma omp begin declare target
Doubled::Doubled(int x) : value(x * 2) {}
int processors = omp_get_num_procs();
#pragma omp end declare target
//! file: main.cpp
#include "doubled.h"
extern "C" int printf(const char *, ...);
#pragma omp begin declare target
Doubled answer(21);
#pragma omp allocate(answer) allocator(omp_const_mem_alloc)
#pragma omp end declare target
int main() {
  int result;
#pragma omp target map(from: result)
  result = answer.value;
  printf("%d\n", result);
}

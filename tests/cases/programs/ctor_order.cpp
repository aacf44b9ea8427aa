// Their names sort the other way round.
//! prints: 42
//! edit: ctor_order.cpp: base + seed => base + 2 * seed
//! then prints: 63
//! unsplit differs on amd19: offlink writes .init_array itself, so it comes after the other data
#include <stdio.h>
#pragma omp begin declare target
volatile int seed = 21;
int base, twice;
__attribute__((constructor)) void set_up() { base = seed; }
__attribute__((constructor)) void apply() { twice = base + seed; }
#pragma omp end declare target
int main() {
  int result;
#pragma omp target map(from : result)
  result = twice;
  printf("%d\n", result);
}

// Native device code comes first on the line, so its weak definition prevails.
//! only on cpu22-lto*: GPU linkers cannot mix the two, and LLVM 19 puts optimised code first
//! compile: first.c -fno-offload-lto -o first.o
//! compile: main.c -o main.o
//! link: first.o main.o
//! not split: device code compiled without -foffload-lto
//! prints: 1
//! file: first.c
#pragma omp begin declare target
__attribute__((weak)) int choice(void) { return 1; }
#pragma omp end declare target
//! file: main.c
#include <stdio.h>
#pragma omp begin declare target
__attribute__((weak)) int choice(void) { return 2; }
#pragma omp end declare target
int main(void) {
  int result;
#pragma omp target map(from: result)
  result = choice();
  printf("%d\n", result);
}

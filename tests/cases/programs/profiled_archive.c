// Profiling gives every object one global that is not weak, but that linkers merge.
//! only on cpu22*: GPUs would need the profiling runtime
//! also on cpu22: its objects are native
//! compile: main.c -fprofile-generate -o main.o
//! compile: other.c -fprofile-generate -o other.o
//! compile: strong.c -fprofile-generate -o strong.o
//! run: ar rcs libstrong.a strong.o
//! link: main.o other.o libstrong.a
//! not split on cpu22-lto*: profiling
//! prints: 2 2 5
//! file: main.c
#include <stdio.h>
#pragma omp begin declare target
__attribute__((weak)) int hook(void) { return 1; }
int other(void);
#pragma omp end declare target
int in_member(void);
int main(void) {
  int x;
#pragma omp target map(from : x)
  x = hook() + other();
  printf("%d %d %d\n", x, hook(), in_member());
}
//! file: other.c
#pragma omp begin declare target
int other(void) { return 0; }
#pragma omp end declare target
//! file: strong.c
#pragma omp begin declare target
int hook(void) { return 2; }
#pragma omp end declare target
int in_member(void) {
  int x;
#pragma omp target map(from : x)
  x = 5;
  return x;
}

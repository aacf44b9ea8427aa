// A new inode and new line numbers rename every kernel, yet nothing is optimised again.
//! prints: 4950 before
//! edit: moved_lines.cpp: %d before => %d after
//! then prints: 4950 after
//! then misses: lto=0
#include <stdio.h>
#pragma omp begin declare target
// A string table may store this name as the tail of the kernel's.
int l8 = 1;
#pragma omp end declare target
int main() { int sum = 0;
#pragma omp target teams distribute parallel for reduction(+ : sum)
  for (int i = 0; i < 100; i++) sum += i * l8;
  printf("%d before\n", sum);
}

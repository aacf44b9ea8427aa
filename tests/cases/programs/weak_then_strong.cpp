// The strong definition wins, though the weak one comes first.
//! prints: 2 20
//! file: a.cpp
#include <stdio.h>
#pragma omp begin declare target
__attribute__((weak)) int which() { return 1; }
__attribute__((weak)) int value = 10;
#pragma omp end declare target
int main() {
  int a, b;
#pragma omp target map(from : a, b)
  a = which(), b = value;
  printf("%d %d\n", a, b);
}
//! file: b.cpp
#pragma omp begin declare target
int which() { return 2; }
int value = 20;
#pragma omp end declare target

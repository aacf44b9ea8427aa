// A constant pointer to a function with a large frame is set by the second of two constructors.
//! not split on amd* nv*: one of several constructors that may bound a kernel's stack
//! unsplit differs on amd19: offlink writes .init_array itself, so it comes after the other data
//! prints: 6000
//! file: first.cpp
#pragma omp begin declare target
struct Squares { int values[300]; Squares() { for (int i = 0; i < 300; i++) values[i] = i * i; } } squares;
int square(int i) { return squares.values[i]; }
static int deep(int x) {
  volatile int values[6000];
  for (int i = 0; i < 6000; i++) values[i] = i;
  return values[6000 - x];
}
int (*pick())(int) { return deep; }
#pragma omp end declare target
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
int square(int), (*pick())(int);
extern int (*const hook)(int) = pick();
#pragma omp end declare target
int main(int one, char **) {
  int result;
#pragma omp target parallel num_threads(1) thread_limit(64) map(from : result)
  result = hook(one) + square(one);
  printf("%d\n", result);
}

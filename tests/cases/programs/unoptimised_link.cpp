// Neither compiled nor linked with optimisation.
//! not on amd19 nv19*: stock crashes
//! needs more on nv*: 68 bytes of shared memory for each further unit, which nvlink takes a pointer to lead to
//! needs more by kernel on nv*: the same
//! flags: -O0
//! prints: 12 20
//! edit: second.cpp: scaled(i, 4) => scaled(i, 5)
//! then prints: 12 25
//! then misses: lto=1
//! file: scaled.h
#pragma omp begin declare target
int scaled(int x, int by);
#pragma omp end declare target
//! file: scaled.cpp
#include "scaled.h"
#pragma omp begin declare target
int scaled(int x, int by) { return by ? x + scaled(x, by - 1) : 0; }
#pragma omp end declare target
//! file: second.cpp
#include "scaled.h"
int second() {
  int values[6];
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) map(from : values)
  for (int i = 0; i < 6; i++) values[i] = scaled(i, 4);
  return values[5];
}
//! file: main.cpp
#include <stdio.h>
#include "scaled.h"
int second();
int main() {
  int sum = 0;
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(64) reduction(+ : sum)
  for (int i = 0; i < 4; i++) sum += scaled(i, 2);
  printf("%d %d\n", sum, second());
}

// Only the value of a constant too large to copy shows that the undefined function is never called.
//! not split: its units failed to compile or link
//! prints: 2
//! file: config.h
#pragma omp begin declare target
extern const struct Config { int verbose, table[4096]; } config;
void trace(int);
#pragma omp end declare target
//! file: config.cpp
#include "config.h"
#define FOUR(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__
#pragma omp begin declare target
const Config config = {0, {FOUR(FOUR(FOUR(FOUR(FOUR(1, 2, 3, 4)))))}};
#pragma omp end declare target
//! file: host_only.cpp
void trace(int) {}
//! file: main.cpp
#include "config.h"
#include <stdio.h>
int main() {
  int x = 1;
#pragma omp target map(tofrom : x)
  {
    if (config.verbose) trace(x);
    x = config.table[x];
  }
  printf("%d\n", x);
}

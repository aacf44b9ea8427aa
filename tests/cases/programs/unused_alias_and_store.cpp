// Unused code keeps both kernels generic: the alias of a constructor, and a store behind a table.
// Otherwise all threads would run the serial regions.
//! same as stock: a unit must know just as much as the whole program
//! unsplit differs on nv19-lto: stock drops the table before it optimises
//! cannot run on nv*: with -foffload-lto such code goes first, and stock makes that mistake
//! prints: 8 8 256
//! file: library.h
#pragma omp begin declare target
struct Base {
  Base(int *top, int n);
};
struct Derived : Base {
  Derived(int *top, int n) : Base(top, n) {}
};
int limit(int n);
#pragma omp end declare target
//! file: library.cpp
#include "library.h"
#include <omp.h>
#pragma omp begin declare target
Base::Base(int *top, int n) { *top += n; }
static int &cap() {
  static int value;
  return value;
}
int limit(int n) { return cap() ? omp_set_num_threads(n), n : n; }
static void set_cap(int n) { cap() = n; }
static void no_cap(int) { cap() = 0; }
static void ignore(int) {}
void never_called(int which, int n) {
  void (*const table[])(int) = {set_cap, no_cap, ignore};
  table[which](n);
}
#pragma omp end declare target
//! file: main.cpp
#include "library.h"
#include <stdio.h>
#define SERIAL(steps)                                                                              \
  _Pragma("omp parallel for if (count > 1000)") for (int i = 0; i < 8; i++) {                      \
    _Pragma("omp atomic") steps += 1;                                                              \
  }
int main(int one, char **) {
  int first = 0, second = 0, top = 0, count = 256 * one;
#pragma omp target teams num_teams(1) thread_limit(256) map(top, first)
  {
    (void)Derived(&top, count);
    SERIAL(first)
  }
#pragma omp target teams num_teams(1) thread_limit(256) map(top, second)
  {
    top = limit(top);
    SERIAL(second)
  }
  printf("%d %d %d\n", first, second, top);
}

// Large arrays whose lengths only the whole program knows: from a constructor, and from a large table.
//! not on nv*: its arrays must have fixed lengths
//! prints: 5999 6002
//! file: sizes.cpp
#pragma omp begin declare target
int capacity() { return 6000; }
#define TEN(x) x, x + 1, x + 2, x + 3, x + 4, x + 5, x + 6, x + 7, x + 8, x + 9
#define FIFTY(x) TEN(x), TEN(x + 10), TEN(x + 20), TEN(x + 30), TEN(x + 40)
#define MANY(x) FIFTY(x), FIFTY(x + 50), FIFTY(x + 100), FIFTY(x + 150), FIFTY(x + 200), FIFTY(x + 250)
extern const int sizes[] = {MANY(6000), MANY(7000), MANY(8000), MANY(9000), MANY(10000), MANY(11000), MANY(12000)};
#pragma omp end declare target
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
int capacity();
extern const int sizes[2100], constructed = capacity();
#define LAST_OF(n) volatile int a[n]; for (int i = 0; i < n; i++) a[i] = i; return a[n - step];
__attribute__((noinline)) int by_constructor(int step) { LAST_OF(constructed) }
__attribute__((noinline)) int by_table(int step) { LAST_OF(sizes[3]) }
#pragma omp end declare target
int main(int step, char **) {
  int first, second;
#pragma omp target parallel num_threads(1) thread_limit(64) map(from : first)
  first = by_constructor(step);
#pragma omp target parallel num_threads(1) thread_limit(64) map(from : second)
  second = by_table(step);
  printf("%d %d\n", first, second);
}

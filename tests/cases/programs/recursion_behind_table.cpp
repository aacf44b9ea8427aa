// A large constant table says that recursion, plain or through a parallel region, is never entered.
//! prints: 7 7
//! file: table.cpp
#pragma omp begin declare target
#define TEN(x) x, x + 1, x + 2, x + 3, x + 4, x + 5, x + 6, x + 7, x + 8, x + 9
#define FIFTY(x) TEN(x), TEN(x + 10), TEN(x + 20), TEN(x + 30), TEN(x + 40)
#define MANY(x) FIFTY(x), FIFTY(x + 50), FIFTY(x + 100), FIFTY(x + 150), FIFTY(x + 200), FIFTY(x + 250)
extern const int table[] = {MANY(0), MANY(7000), MANY(8000), MANY(9000), MANY(10000), MANY(11000), MANY(12000)};
#pragma omp end declare target
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
extern const int table[2100];
__attribute__((noinline)) int descend(int n) { return n < 2 ? n : descend(n - 1) * 3 ^ descend(n - 2); }
__attribute__((noinline)) void fork(int *out, int n) {
#pragma omp parallel num_threads(1)
  if (n) fork(out, n - 1); else ++*out;
}
#pragma omp end declare target
int main(int one, char **) {
  int first, second = 7;
#pragma omp target parallel num_threads(1) thread_limit(64) map(from : first)
  first = table[0] ? descend(one) : 7;
#pragma omp target parallel num_threads(1) thread_limit(64) map(second)
  if (table[0]) fork(&second, one);
  printf("%d %d\n", first, second);
}

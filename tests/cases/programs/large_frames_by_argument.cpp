// With one caller each, `smooth` gets a fixed length and `solve` a single call of `sweep`. Both would
// then be inlined, and keep their arrays while `gather` needs the stack. A fixed length
// does the same within `smooth_and_gather`.
//! only on cpu*: no GPU has such a stack
//! prints: 7.20001e+06 5.90003e+07 7.20001e+06 4.74705e+06
//! file: library.cpp
#define FOUR(code) code code code code
#define FILL(length, seed) for (int i = 0; i < length; i++) values[i] = (i * 7 + seed) % 13;
#pragma omp begin declare target
enum { LENGTH = 600000 };
__attribute__((noinline)) double gather(int seed) {
  double values[LENGTH], sum = 0;
  FILL(LENGTH, seed)
  for (int i = 0; i < LENGTH; i++)
    sum += values[(i * 17L + seed) % LENGTH];
  return sum;
}
double smooth(int length, int seed) {
  double values[length], sum = 0;
  FILL(length, seed)
  for (int i = 0; i < length; i++)
    sum += values[(i * 31L + seed) % length];
  return sum;
}
__attribute__((noinline)) double smooth_and_gather(int length, int seed) {
  double sum = 0;
  {
    double values[length];
    FILL(length, seed)
    for (int i = 0; i < length; i++)
      sum += values[(i * 31L + seed) % length];
  }
  return sum + gather(seed);
}
static double sweep(int step) {
  double values[LENGTH], sum = 0;
  FILL(LENGTH, step)
  FOUR(FOUR(for (int i = 0; i < LENGTH; i += step) sum += values[(i * 31L + (long)sum) % LENGTH];))
  return sum;
}
__attribute__((noinline)) double solve(int step, bool is_twice) {
  double sum = sweep(step);
  if (is_twice)
    sum += sweep(step + 1);
  return sum + gather(step);
}
#pragma omp end declare target
//! file: other.cpp
#pragma omp begin declare target
double smooth(int, int), smooth_and_gather(int, int), solve(int, bool);
#pragma omp end declare target
double other(int n) {
  double first, second;
#pragma omp target map(from : first)
  first = smooth(n, 1);
#pragma omp target map(from : second)
  second = solve(n, true);
#pragma omp target map(second)
  second += 0 * smooth_and_gather(n, 1);
  return first + second;
}
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
double gather(int), smooth(int, int), smooth_and_gather(int, int), solve(int, bool);
#pragma omp end declare target
double other(int);
int main(int one, char **) {
  double first, second, third;
#pragma omp target map(from : first)
  first = smooth(600000, one) + gather(one);
#pragma omp target map(from : second)
  second = solve(one, false);
#pragma omp target map(from : third)
  third = smooth_and_gather(600000, one);
  printf("%g %g %g %g\n", first, second, third, other(100));
}

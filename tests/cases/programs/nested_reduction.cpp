// Alone in a module, this nested reduction makes LLVM 19 skip iterations of the loop around it.
//! flags: -O3
//! prints: 390 6
//! file: library.cpp
#pragma omp begin declare target
int triangle(int n) {
  int sum = 0;
#pragma omp parallel for reduction(+ : sum)
  for (int i = 0; i < n; i++)
    sum += i;
  return sum;
}
#pragma omp end declare target
int other(int n) {
  int result;
#pragma omp target teams num_teams(1) thread_limit(128) map(result)
  {
    int sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (int i = 0; i < n; i++)
      sum += i;
    result = sum;
  }
  return result;
}
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
int triangle(int);
#pragma omp end declare target
int other(int);
int main(int one, char **) {
  int results[130], sum = 0;
#pragma omp target teams distribute parallel for num_teams(1) thread_limit(128) map(results)
  for (int i = 0; i < 130; i++)
    results[i] = triangle(3 * one);
  for (int value : results)
    sum += value;
  printf("%d %d\n", sum, other(4 * one));
}

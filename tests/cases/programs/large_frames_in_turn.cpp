// The stack has room for one of these arrays. With a sole caller, `first` is inlined and keeps its own.
//! only on cpu*: no GPU has such a stack
//! prints: 1.17943e+07 4.11432e+06
//! file: library.cpp
#define FOUR(code) code code code code
#pragma omp begin declare target
enum { LENGTH = 600000 };
struct Table {
  double rows[LENGTH];
};
double first(int n) {
  Table table;
  double sum = 0;
  for (int i = 0; i < LENGTH; i++)
    table.rows[i] = i % n;
  FOUR(FOUR(for (int i = 0; i < LENGTH; i += n) sum += table.rows[i * 7 % LENGTH];))
  return sum;
}
double second(int n) {
  double rows[LENGTH], sum = 0;
  for (int i = 0; i < LENGTH; i++)
    rows[i] = i % (n + 1);
  FOUR(FOUR(for (int i = 0; i < LENGTH; i += n) sum += rows[i * 3 % LENGTH];))
  return sum;
}
#pragma omp end declare target
double other(int n) {
  double result;
#pragma omp target map(result)
  result = first(n);
  return result;
}
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
double first(int), second(int);
#pragma omp end declare target
double other(int);
int main(int one, char **) {
  double result;
#pragma omp target map(result)
  result = first(7 * one) + second(3 * one) + second(5 * one);
  printf("%g %g\n", result, other(7 * one));
}

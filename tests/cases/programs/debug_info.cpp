// With -g, an edit redoes the units that draw on its file, and no others.
//! flags: -g
//! prints: 14
//! edit: b.cpp: x + 4 => x + 5
//! then prints: 15
//! then misses: lto=1
//! file: pair.h
template <class T> struct Pair { T a, b; T sum() const { return a + b; } };
//! file: a.cpp
#include "pair.h"
#include <stdio.h>
int b(int);
int main() {
  int x = 5;
#pragma omp target map(tofrom : x)
  x = Pair<int>{x, x}.sum();
  printf("%d\n", b(x));
}
//! file: b.cpp
#include "pair.h"
int b(int x) {
#pragma omp target map(tofrom : x)
  x = Pair<int>{x + 4, 0}.sum();
  return x;
}

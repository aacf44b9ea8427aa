// Each file is a unit. They share a static, a hidden global and an inline function's table, and
// two of them have unrelated statics of one name.
//! prints: 3 11 1 5 9
//! edit: c.cpp: own = 9 => own = 8
//! then prints: 3 11 1 5 8
//! then misses: lto=1
//! file: shared.h
#pragma omp begin declare target
int next();
int own_of_b(), own_of_c();
inline int &total() { static int value = 10; return value; }
inline const int *tag() { static const int table[4] = {1, 2, 3, 4}; return table; }
#pragma omp end declare target
unsigned long b();
void c();
//! file: a.cpp
#include "shared.h"
#include <stdio.h>
int next() { static int count; return ++count; }
int main() {
  unsigned long address = b();
  c();
  int r[5];
#pragma omp target map(from : r) firstprivate(address)
  { r[0] = next(), r[1] = total(), r[2] = address == (unsigned long)tag(), r[3] = own_of_b(), r[4] = own_of_c(); }
  printf("%d %d %d %d %d\n", r[0], r[1], r[2], r[3], r[4]);
}
//! file: b.cpp
#include "shared.h"
#pragma omp begin declare target
static int own;
int own_of_b() { return own; }
#pragma omp end declare target
unsigned long b() {
  unsigned long address;
#pragma omp target map(from : address)
  { next(), total()++, own = 5, address = (unsigned long)tag(); }
  return address;
}
//! file: c.cpp
#include "shared.h"
#pragma omp begin declare target
static int own;
int own_of_c() { return own; }
#pragma omp end declare target
void c() {
#pragma omp target
  { next(), own = 9; }
}

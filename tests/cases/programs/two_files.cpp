// The plainest program, in every configuration, and a one-kernel edit.
//! also on cpu19 cpu22 nv19: device code that is not bitcode
//! prints: 42
//! edit: part.cpp: x *= 2 => x *= 3
//! then prints: 63
//! then misses: extract=1 summary=1 lto=1 device_link=1 wrap=0 host_link=1
//! file: main.cpp
#include <omp.h>
#include <stdio.h>
int part(int);
int main() {
  int x = 20;
#pragma omp target map(tofrom : x)
  x += !omp_is_initial_device();
  printf("%d\n", part(x));
}
//! file: part.cpp
int part(int x) {
#pragma omp target map(tofrom : x)
  x *= 2;
  return x;
}

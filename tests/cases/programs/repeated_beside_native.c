// A member repeats a function that only the device has. An unrelated object is compiled without LTO.
//! only on cpu19-lto: elsewhere stock refuses it, or all objects are bitcode
//! compile: main.c -o main.o
//! compile: member.c -o member.o
//! compile: native.c -fno-offload-lto -o native.o
//! run: ar rcs libmember.a member.o
//! link: main.o native.o libmember.a
//! not split: device code compiled without -foffload-lto
//! prints: 6
//! file: twice.h
#pragma omp begin declare target device_type(nohost)
int twice(int x) { return 2 * x; }
#pragma omp end declare target
//! file: native.c
#pragma omp begin declare target
int unrelated(void) { return 0; }
#pragma omp end declare target
//! file: member.c
#include "twice.h"
int in_member(int x) {
#pragma omp target map(x)
  x *= 2;
  return x;
}
//! file: main.c
#include <stdio.h>
#include "twice.h"
int in_member(int);
int main(void) { printf("%d\n", in_member(3)); }

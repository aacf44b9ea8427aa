// A member with a region repeats a function that only the device has.
//! only on amd19 nv*: elsewhere stock refuses it
//! run: ar rcs libmember.a member.o
//! link: main.o libmember.a
//! prints: 2 6
//! file: twice.h
#pragma omp begin declare target
#if defined __AMDGCN__ || defined __NVPTX__
int twice(int x) { return 2 * x; }
#else
static int twice(int x) { return 0; }
#endif
#pragma omp end declare target
//! file: member.c
#include "twice.h"
int in_member(int x) {
#pragma omp target map(x)
  x = twice(x);
  return x;
}
//! file: main.c
#include <stdio.h>
#include "twice.h"
int in_member(int);
int main(int x, char **args) {
#pragma omp target map(x)
  x = twice(x);
  printf("%d %d\n", x, in_member(3));
}

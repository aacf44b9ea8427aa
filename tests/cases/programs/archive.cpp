// One member has a device function, and one a kernel that only the host refers to.
//! also on cpu19 cpu22 nv19: device code that is not bitcode
//! run: ar rcs libparts.a twice.o part.o
//! link: main.o -L. -lparts
//! prints: 43
//! file: main.cpp
#include <stdio.h>
int twice(int), part(int);
#pragma omp declare target(twice)
int main() {
  int x = 21;
#pragma omp target map(tofrom : x)
  x = twice(x);
  printf("%d\n", part(x));
}
//! file: twice.cpp
int twice(int x) { return 2 * x; }
#pragma omp declare target(twice)
//! file: part.cpp
int part(int x) {
#pragma omp target map(tofrom : x)
  x++;
  return x;
}

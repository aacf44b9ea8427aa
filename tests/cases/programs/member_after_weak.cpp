// A function is weak in one object and strong in another. A member repeats it, and has a constructor.
//! only on amd19 cpu19-lto nv19-lto: later versions take every member
//! run: ar rcs libmember.a member.o
//! link: main.o strong.o libmember.a
//! prints: 5 5
//! file: member.cpp
#pragma omp begin declare target
extern int bonus;
__attribute__((visibility("default"))) int setting() { return 50; }
__attribute__((constructor)) static void raise() { bonus = 100; }
#pragma omp end declare target
//! file: strong.cpp
#pragma omp begin declare target
__attribute__((visibility("default"))) int setting() { return 5; }
#pragma omp end declare target
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
int bonus;
__attribute__((weak, visibility("default"))) int setting() { return 1; }
#pragma omp end declare target
int main() {
  int x;
#pragma omp target map(from : x)
  x = setting() + bonus;
  printf("%d %d\n", x, setting() + bonus);
}

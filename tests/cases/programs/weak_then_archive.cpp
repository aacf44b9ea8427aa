// The host takes the member for setup(), and with it the strong definition.
//! also on cpu19: device code that is not bitcode
//! run: ar rcs libstrong.a strong.o
//! link: main.o weak.o libstrong.a
//! prints: 2 2
//! file: main.cpp
#include <stdio.h>
int value(), setup();
#pragma omp declare target(value)
int main() {
  int x = setup();
#pragma omp target map(from : x)
  x = value();
  printf("%d %d\n", value(), x);
}
//! file: weak.cpp
__attribute__((weak)) int value() { return 7; }
#pragma omp declare target(value)
//! file: strong.cpp
int setup() { return 0; }
int value() { return 2; }
#pragma omp declare target(value)

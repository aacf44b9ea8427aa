// With lld, a static library's constructor runs before the device code's, which depends on it.
//! only on cpu22-lto*: only the CPU device can call host code, and LLVM 19 runs them the other way
//! compile: main.cpp -o main.o
//! run: c++ -O0 -fPIC -c library.cpp
//! run: ar rc libtable.a library.o
//! link: main.o -L. -ltable -Wl,--device-compiler=--ld-path=/usr/bin/ld.lld-22
//! not split: a CPU image that lld or mold links
//! prints: 42
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
int look_up();
int value = look_up();
#pragma omp end declare target
int main() {
  int result;
#pragma omp target map(from: result)
  result = value;
  printf("%d\n", result);
}
//! file: library.cpp
static int compute() { return 42; }
static int stored = compute();
int look_up() { return stored; }

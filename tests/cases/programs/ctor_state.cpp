//! prints: 5 5
//! unsplit differs on amd19: offlink writes .init_array itself, so it comes after the other data
// Expected: prints "5 5". The constructor runs once; the image has exactly one amdgcn.device.init or nvptx$device$init kernel.
#include <cstdio>
#pragma omp begin declare target
int runs;
struct S { int v; S() { v = 4 + __atomic_add_fetch(&runs, 1, __ATOMIC_RELAXED); } ~S() { v = 0; } };
S s;
#pragma omp end declare target
int main() {
  int a = 0, b = 0;
#pragma omp target map(from : a)
  a = s.v;
#pragma omp target map(from : b)
  b = s.v;
  printf("%d %d\n", a, b);
}

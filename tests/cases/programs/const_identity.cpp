//! prints: 1
// Expected: prints "1". The table is constant but not unnamed_addr: a copy per unit has two addresses and prints "0".
#include <cstdio>
#pragma omp begin declare target
inline const int *tag() { static const int t[4] = {1, 2, 3, 4}; return t; }
#pragma omp end declare target
int main() {
  unsigned long p = 0; int same = 0;
#pragma omp target map(from : p)
  p = (unsigned long)tag();
#pragma omp target map(from : same) firstprivate(p)
  same = p == (unsigned long)tag();
  printf("%d\n", same);
}

//! only on cpu*: GPU back ends have no indirect branch
//! prints: 4
#include <stdio.h>
int main() {
  int x = 0;
  char steps[] = {0, 1, 0, 2};
#pragma omp target map(tofrom : x)
  {
    static void *const labels[] = {&&add, &&triple, &&end};
    const char *step = steps;
    goto *labels[*step++];
  add:
    x++;
    goto *labels[*step++];
  triple:
    x *= 3;
    goto *labels[*step++];
  end:;
  }
  printf("%d\n", x);
}

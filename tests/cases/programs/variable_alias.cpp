// The planner does not follow a variable's second name, so the program stays whole.
//! not on nv*: PTX has no aliases of variables
//! not on amd19: stock fails on the alias
//! not split: an alias of something other than a function
//! prints: 7
#include <stdio.h>
#pragma omp begin declare target
int first = 1;
extern int second __attribute__((alias("first")));
#pragma omp end declare target
int main() {
  int x;
#pragma omp target
  first = 7;
#pragma omp target map(from : x)
  x = second;
  printf("%d\n", x);
}

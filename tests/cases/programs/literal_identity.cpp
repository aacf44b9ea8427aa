// A literal may be merged with its equals, but a copy for each unit would have several addresses.
//! prints: 4 1
//! unsplit differs on nv19-lto: the numbers that tell private symbols of one name apart
#include <stdio.h>
#pragma omp begin declare target
static const char *const colours = "red\0green";
const char *cursor = colours, *saved;
static const char *word() { return "a\0b"; }
#pragma omp end declare target
int main() {
  int offset, same;
#pragma omp target map(from : offset)
  offset = (cursor += 4) - colours, saved = word();
#pragma omp target map(from : same)
  same = saved == word();
  printf("%d %d\n", offset, same);
}

// A whole-program link gives equal literals one address, and programs use them as tags.
//! prints: 1 4
//! unsplit differs on nv19-lto: the numbers that tell private symbols of one name apart
//! file: tag.h
#pragma omp begin declare target
inline const char *tag() { return "circle"; }
extern const char *saved, *cursor;
struct ident_table { const char *names; };
extern const ident_table table;
#pragma omp end declare target
//! file: save.cpp
#include "tag.h"
#pragma omp begin declare target
const char *saved, *cursor;
const ident_table table = {"red\0green"};
#pragma omp end declare target
void save() {
#pragma omp target
  saved = tag(), cursor = table.names + 4;
}
//! file: main.cpp
#include "tag.h"
#include <stdio.h>
void save();
int main() {
  int same, offset;
  save();
#pragma omp target map(from : same, offset)
  same = saved == tag(), offset = cursor - table.names;
  printf("%d %d\n", same, offset);
}

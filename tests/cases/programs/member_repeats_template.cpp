// A member has a constructor, and repeats a template that another object has instantiated.
//! run: ar rcs libplugin.a plugin.o
//! link: main.o instance.o libplugin.a
//! prints: 104 104
//! file: instance.cpp
#pragma omp begin declare target
template <class T> __attribute__((visibility("default"))) int size() { return sizeof(T); }
template int size<int>();
#pragma omp end declare target
//! file: plugin.cpp
#pragma omp begin declare target
template <class T> __attribute__((visibility("default"))) int size() { return sizeof(T); }
template int size<int>();
extern int models;
__attribute__((constructor)) static void enrol() { models++; }
#pragma omp end declare target
void load_plugin() {}
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
int models;
template <class T> int size();
#pragma omp end declare target
void load_plugin();
int main() {
  int x;
  load_plugin();
#pragma omp target map(from : x)
  x = models * 100 + size<int>();
  printf("%d %d\n", x, models * 100 + size<int>());
}

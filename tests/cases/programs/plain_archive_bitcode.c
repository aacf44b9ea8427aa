// A library of host bitcode has a weak default, which lld would inline if it saw no other definition.
//! only on cpu22-lto: only the CPU device can call host code, and the library is LLVM 22's
//! compile: main.c -fvisibility=hidden -o main.o
//! run: clang-22 -O2 -fPIC -flto -fvisibility=hidden -c library.c
//! run: llvm-ar-22 rc libscale.a library.o
//! link: main.o -flto -L. -lscale -Wl,--device-compiler=-fuse-ld=lld
//! not split: a CPU image that lld or mold links
//! prints: 42
//! file: main.c
int printf(const char *, ...);
#pragma omp begin declare target
int scaled(int);
int factor(void) { return 6; }
#pragma omp end declare target
int main(void) {
  int result;
#pragma omp target map(from: result)
  result = scaled(7);
  printf("%d\n", result);
}
//! file: library.c
__attribute__((weak)) int factor(void) { return 1; }
int scaled(int x) { return x * factor(); }

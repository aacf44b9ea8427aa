// A library without device code calls two hidden functions of the program. libc has one of them too.
//! only on cpu*: only the CPU device can call host code
//! stock is wrong on cpu19-lto: its wrapper optimises without looking at the libraries
//! compile: main.c -fvisibility=hidden -o main.o
//! run: cc -O2 -fPIC -c library.c
//! run: ar rc libdice.a library.o
//! link: main.o -L. -ldice
//! prints: 34
//! file: main.c
int printf(const char *, ...);
#pragma omp begin declare target
int roll(void);
int rand(void) { return 4; }
int bonus(void) { return 30; }
#pragma omp end declare target
int main(void) {
  int result;
#pragma omp target map(from: result)
  result = roll();
  printf("%d\n", result);
}
//! file: library.c
int rand(void), bonus(void);
int roll(void) { return rand() + bonus(); }

// A library without device code calls a hook that the program replaces.
//! only on cpu*: only the CPU device can call host code
//! stock is wrong on cpu19-lto: its wrapper optimises without looking at the libraries
//! compile: main.c -o main.o
//! run: cc -O2 -fPIC -c libdefault.c libsolve.c
//! run: ar rc libsolve.a libdefault.o libsolve.o
//! link: main.o -L. -lsolve
//! prints: device 16 host 16
//! file: main.c
#include <stdio.h>
#pragma omp begin declare target
int solve(int);
int hook(int x) { return x * x; }
#pragma omp end declare target
int main(void) {
  int device;
#pragma omp target map(from: device)
  device = solve(4);
  printf("device %d host %d\n", device, solve(4));
}
//! file: libsolve.c
int hook(int);
int solve(int n) { return hook(n); }
//! file: libdefault.c
/* The default, in a member of its own, as LAPACK has XERBLA. A weak one beside solve() fails alike. */
int hook(int x) { return -1; }

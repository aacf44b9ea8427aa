// A bitcode member repeats a function of native code, and also replaces a weak one.
//! only on cuda22: only LLVM 22's linker for NVIDIA lets the member's copy give way
//! compile: main.cu -o main.o
//! compile: library.cu -foffload-lto -o library.o
//! run: ar rc libhook.a library.o
//! link: main.o libhook.a -foffload-lto
//! not split: device code compiled without -foffload-lto
//! image holds: 0x12345678
//! prints: 12345678 6
//! file: twice.h
__device__ NOINLINE int twice(int x) { return 2 * x; }
//! file: main.cu
#include "twice.h"
__attribute__((weak)) __device__ void hook(int *out) { *out = 7; }
__global__ void run(int *out, int x) { hook(out), out[1] = twice(x); }
int main() {
  int *out = buffer<int>(2);
  run<<<1, 1>>>(out, 3);
  printf("%x %d\n", at(out), at(out, 1));
}
//! file: library.cu
#include "twice.h"
__device__ void hook(int *out) { *out = 0x12345678; }

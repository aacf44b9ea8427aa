// A hidden template kernel has offlink do the LTO. The first file's native definition must still win.
//! only on cuda22: later files are bitcode and the first is not; on LLVM 19, the bitcode wins
//! compile: main.cu -o main.o
//! compile: library.cu -foffload-lto -o library.o
//! link: main.o library.o -foffload-lto
//! not split: device code compiled without -foffload-lto
//! stock is wrong: its LTO drops the hidden kernel
//! image holds: 0x12345678
//! image has: _Z6reduceIiEvPT_
//! prints: 12345678
//! file: main.cu
__attribute__((weak)) __device__ NOINLINE void hook(int *out) { *out = 0x12345678; }
__global__ void run(int *out) { hook(out); }
int main() {
  int *out = buffer<int>(1);
  run<<<1, 1>>>(out);
  printf("%x\n", at(out));
}
//! file: library.cu
__attribute__((weak)) __device__ void hook(int *out) { *out = 7; }
template <class T> __attribute__((visibility("hidden"))) __global__ void reduce(T *p) { *p += 1; }
void start(int *p) { reduce<<<1, 1>>>(p); }

// Dynamic memory behind a pointer, in a kernel whose neighbours use a large array beside its small one.
//! only on hip*: only LLVM's code for AMD puts arrays into one block
//! not split: a kernel with dynamic shared memory that might get more static memory
//! prints: 5
#define WITH(name, size) __device__ NOINLINE int name(int x) { static __attribute__((shared)) volatile int a[size]; return a[x] = x; }
WITH(small, 64) WITH(large, 8000) WITH(common, 64)
extern __attribute__((shared)) volatile int dynamic[];
__device__ int one(int x) { dynamic[12000 + x] = x + 5; return dynamic[12000]; }
__device__ int two(int x) { return x + 1; }
__device__ int (*chosen)(int);
#define USER(n) __global__ void user##n(int *out) { out[n] = common(TID); }
USER(1) USER(2) USER(3) USER(4)
__global__ void first(int *out) { *out = small(TID) + large(TID) + chosen(0); }
__global__ void second(int *out) { *out = small(TID) * large(TID) + chosen(0); }
__global__ void set(int which) { chosen = which ? one : two; }
__global__ void use(int *out) { *out = chosen(small(TID)); }
int main() {
  int *out = buffer<int>(1);
  set<<<1, 1>>>(1);
  use<<<1, 1, 49152>>>(out);
  printf("%d\n", at(out));
}

// Kernels and variables of every kind, in two files with static kernels of one name.
//! image has: counter
//! edit: b.cu: x * 3 => x * 5
//! then misses: lto=1
//! file: a.cu
__device__ int counter;
__constant__ float weights[8];
extern __device__ int other;
static __global__ void step(int *p) { *p = counter++ + other; }
template <class T> __global__ void scale(T *p) { __shared__ T s[32]; s[*p] = weights[*p]; *p = s[1]; }
void b();
int main() { step<<<1, 1>>>(0); scale<int><<<1, 1>>>(0); b(); }
//! file: b.cu
__device__ int other = 4;
static __global__ void step(int *p, int x) { *p = x * 3 + other; }
void b() { step<<<1, 1>>>(0, 0); }

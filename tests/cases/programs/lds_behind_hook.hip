// The optimiser finds the hook's one value, so `flip` ends up two calls behind a pointer. LLVM 19
// gives `chosen` its memory only because the other kernels put that into the common block.
//! only on hip*: the block is AMD's
//! not split on hip19 hipld19: shared memory that LLVM may overlook
//! prints: 379
//! file: registry.hip
static __device__ int (*hook)(int);
__device__ void set_hook(int (*function)(int)) { hook = function; }
__device__ int run_hook(int v) { return hook(v); }
//! file: main.hip
__shared__ int tile[64], scratch[64];
__device__ NOINLINE void put(int v) { tile[TID] = v, sync(); }
__device__ NOINLINE int take() { return tile[63 - TID]; }
__device__ NOINLINE int flip(int v) { return scratch[TID] = v * 5, sync(), scratch[63 - TID]; }
__device__ NOINLINE int flop(int v) { return scratch[TID] = v * 3, sync(), scratch[63 - TID]; }
__device__ void set_hook(int (*)(int));
__device__ int run_hook(int);
__device__ int outer(int v) { return run_hook(v) + 1; }
__device__ int twice(int v) { return 2 * v; }
__device__ int (*table[])(int) = {twice, outer};
__global__ void setup() { set_hook(flip); }
__global__ void sum(int *out) { put(TID), out[TID] = take() + flop(TID); }
__global__ void product(int *out) { put(TID), out[TID] = take() * flop(TID); }
__global__ void chosen(int *out, int which) {
  put(TID);
  int x = table[which](TID);
  out[TID] = x + take();
}
int main() {
  int *out = buffer<int>(64);
  setup<<<1, 1>>>();
  chosen<<<1, 64>>>(out, 1);
  printf("%d\n", at(out));
}

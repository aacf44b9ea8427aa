// LLVM 19 overlooks `scratch` in the kernel that calls through the table, once `outer` no longer names it.
// The whole program has it in the common block, but only because its name breaks a tie with `row`.
//! only on hip*: the block is AMD's
//! prints: 379
//! file: option.hip
__device__ bool clears() { return false; }
//! file: main.hip
__shared__ int tile[64], scratch[64], row[64];
__device__ NOINLINE void put(int v) { tile[TID] = v, sync(); }
__device__ NOINLINE int take() { return tile[63 - TID]; }
__device__ NOINLINE int flip(int v) { return scratch[TID] = v * 5, sync(), scratch[63 - TID]; }
__device__ NOINLINE int mirror(int v) { return row[TID] = v, sync(), row[63 - TID]; }
__device__ bool clears();
__device__ int outer(int v) {
  if (clears()) scratch[TID] = 0;
  return flip(v) + 1;
}
__device__ int twice(int v) { return 2 * v; }
__device__ int (*table[])(int) = {twice, outer};
__global__ void sum(int *out) { put(TID), out[TID] = take() + flip(TID); }
__global__ void product(int *out) { put(TID), out[TID] = take() * flip(TID); }
__global__ void chosen(int *out, int which) {
  put(TID);
  int x = table[which](TID);
  out[TID] = x + take();
}
template <int N> __global__ void other(int *out) { out[TID] = mirror(TID + N); }
int main() {
  int *out = buffer<int>(64);
  other<0><<<1, 64>>>(out);
  other<1><<<1, 64>>>(out);
  other<2><<<1, 64>>>(out);
  chosen<<<1, 64>>>(out, 1);
  printf("%d\n", at(out));
}

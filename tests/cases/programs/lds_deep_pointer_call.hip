// LLVM 19 misses a pointer call that is two functions below its kernel. `chosen` gets `tile` only
// because the other kernels put that into the common block.
//! only on hip19 hip22: the block is AMD's
//! not split on hip19: shared memory that LLVM may overlook
//! prints: 13241280
__shared__ int tile[64], row[64];
__device__ NOINLINE int peek(int i) { return tile[i]; }
__device__ NOINLINE void poke(int v) { tile[TID] = v, sync(); }
__device__ NOINLINE int mirror(int v) { return row[TID] = v, sync(), row[63 - TID]; }
__device__ int flip(int v) { return poke(v), peek(63 - TID); }
__device__ int twice(int v) { return 2 * v; }
__device__ int (*table[])(int) = {twice, flip};
__device__ NOINLINE int inner(int which, int v) { return table[which](v) + 1; }
__device__ NOINLINE int outer(int which, int v) { return inner(which, v) * 3; }
__global__ void chosen(int *out, int which) {
  int mirrored = mirror(TID * 100);
  out[TID] = outer(which, TID) + mirrored + row[TID];
}
__global__ void sum(int *out) { poke(TID), out[TID] = peek(63 - TID) + mirror(TID); }
__global__ void product(int *out) { poke(TID), out[TID] = peek(63 - TID) * mirror(TID); }
int main() {
  int *out = buffer<int>(64);
  chosen<<<1, 64>>>(out, 1);
  printf("%ld\n", weigh(out, 64));
}

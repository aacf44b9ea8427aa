// With one caller left, the helper comes to name the array itself. That is two calls behind a pointer,
// where LLVM 19 overlooks it.
//! only on hip*: the fault is AMD's
//! prints: 315 316
//! file: main.hip
__device__ NOINLINE float flip(int *room, int v) { return room[TID] = v * 5, sync(), room[63 - TID]; }
__device__ int outer(int v) {
  __shared__ int scratch[64];
  return flip(scratch, v) + 1;
}
__device__ int twice(int v) { return 2 * v; }
__device__ int (*table[])(int) = {twice, outer};
__global__ void chosen(int *out, int which) { out[TID] = table[which](TID); }
void run_direct(int *);
int main() {
  int *out = buffer<int>(64);
  run_direct(out);
  int first = at(out);
  chosen<<<1, 64>>>(out, 1);
  printf("%d %d\n", first, at(out));
}
//! file: direct.hip
__device__ float flip(int *room, int v);
__global__ void direct(int *out) {
  __shared__ int tile[64];
  out[TID] = flip(tile, TID);
}
void run_direct(int *out) { direct<<<1, 64>>>(out); }

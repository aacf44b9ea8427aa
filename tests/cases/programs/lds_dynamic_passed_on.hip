// As lds_passed_on, with an array that gets its size at launch. It would overlap the kernel's own.
//! only on hip*: the fault is AMD's
//! prints: 315 1379
//! file: main.hip
__device__ NOINLINE float flip(int *room, int v) { return room[TID] = v * 5, sync(), room[63 - TID]; }
__device__ int outer(int v) {
  extern __shared__ int scratch[];
  return flip(scratch, v) + 1;
}
__device__ int twice(int v) { return 2 * v; }
__device__ int (*table[])(int) = {twice, outer};
__global__ void chosen(int *out, int which) {
  __shared__ int own[64];
  own[TID] = 1000 + TID, sync();
  int x = table[which](TID);
  out[TID] = x + own[63 - TID];
}
void run_direct(int *);
int main() {
  int *out = buffer<int>(64);
  run_direct(out);
  int first = at(out);
  chosen<<<1, 64, 256>>>(out, 1);
  printf("%d %d\n", first, at(out));
}
//! file: direct.hip
__device__ float flip(int *room, int v);
__global__ void direct(int *out) {
  __shared__ int tile[64];
  out[TID] = flip(tile, TID);
}
void run_direct(int *out) { direct<<<1, 64>>>(out); }

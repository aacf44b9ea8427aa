// `hand_over` keeps its barrier only for `second`. Without it, LLVM 22 does not load `carry` again.
//! not on cuda19*: LLVM 19 cannot generate these atomics for NVIDIA GPUs, so stock's link fails
//! prints: 105
//! file: library.hip
__device__ int turns[64];
__device__ NOINLINE void hand_over(int lane, int given, int wanted, bool is_whole_block) {
  if (is_whole_block)
    return sync();
  if (given)
    __atomic_store_n(turns + lane, given, __ATOMIC_RELEASE);
  while (wanted && __atomic_load_n(turns + lane, __ATOMIC_ACQUIRE) != wanted) {}
}
//! file: second.hip
__device__ void hand_over(int, int, int, bool);
__global__ void second(int *out) { out[TID] = TID, hand_over(0, 0, 0, true), out[64 + TID] = out[63 - TID]; }
//! file: main.hip
__device__ void hand_over(int, int, int, bool);
__global__ void first(int *out) {
  __shared__ int carry[64];
  int lane = TID % 64;
  if (TID < 64)
    carry[lane] = lane, hand_over(lane, 1, 2, false), out[lane] = carry[lane];
  else
    hand_over(lane, 0, 1, false), carry[lane] += 100, hand_over(lane, 2, 0, false);
}
int main() {
  int *out = buffer<int>(128);
  first<<<1, 128>>>(out);
  printf("%d\n", at(out, 5));
}

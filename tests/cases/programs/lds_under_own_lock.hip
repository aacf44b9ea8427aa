// Two waves hand `carry` to each other. Only because `second` lets its address escape does LLVM 22
// load it again after `wait_for`.
//! not on cuda19*: LLVM 19 cannot generate these atomics for NVIDIA GPUs, so stock's link fails
//! prints: 295360 2067456
//! file: library.hip
__device__ int turns[64];
__device__ NOINLINE void wait_for(int lane, int turn) {
  while (__atomic_load_n(turns + lane, __ATOMIC_ACQUIRE) != turn) {}
}
__device__ NOINLINE void pass_on(int lane, int turn) { __atomic_store_n(turns + lane, turn, __ATOMIC_RELEASE); }
__device__ NOINLINE int sum(const int *values, int count) {
  int total = 0;
  for (int i = 0; i < count; i++)
    total += values[i];
  return total;
}
//! file: main.hip
__device__ void wait_for(int, int), pass_on(int, int);
__shared__ int carry[64];
void run_second(int *);
__global__ void first(int *out) {
  int lane = TID % 64;
  if (TID < 64)
    carry[lane] = lane, pass_on(lane, 1), wait_for(lane, 2), out[lane] = carry[lane];
  else
    wait_for(lane, 1), carry[lane] += 100, pass_on(lane, 2);
}
int main() {
  int *out = buffer<int>(128);
  first<<<1, 128>>>(out);
  long before = weigh(out, 64);
  run_second(out);
  printf("%ld %ld\n", before, weigh(out, 64));
}
//! file: second.hip
extern __shared__ int carry[64];
__device__ int sum(const int *, int);
__global__ void second(int *out) {
  carry[TID] = out[TID], sync();
  out[TID] = sum(carry + TID / 2, 8) + sum(out + 64, TID);
}
void run_second(int *out) { second<<<1, 64>>>(out); }

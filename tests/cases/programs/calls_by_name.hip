// Kernels that call functions without arguments by name. The edit makes one need more registers.
//! only on hip*: its assembly is AMD's
//! cannot run on hip*19: uncut, as with stock, the second kernel's dynamic memory overlaps its own
//! prints: 190222756 330478112
//! edit: crowd.hip: N = 50 => N = 90
//! then prints: 351744484 363868704
//! file: steps.hip
extern __attribute__((shared)) unsigned slot[64], dynamic[];
__device__ NOINLINE void with_frame() {
  volatile unsigned values[30];
  for (unsigned i = 0; i < 30; i++) values[i] = slot[TID] ^ i;
  slot[TID] += values[slot[TID] % 30] + BID;
}
__device__ NOINLINE void with_dynamic() {
  unsigned old = slot[TID];
  slot[TID] ^= dynamic[TID];
  dynamic[TID] = old;
}
//! file: crowd.hip
extern __attribute__((shared)) unsigned slot[64];
__device__ NOINLINE void crowd() {
  const int N = 50;
  unsigned values[N], sum = 0;
#pragma unroll
  for (int i = 0; i < N; i++) { values[i] = slot[TID] + i; asm volatile("" : "+v"(values[i])); }
#pragma unroll
  for (int i = N - 1; i >= 0; i--) asm volatile("" : "+v"(values[i]));
#pragma unroll
  for (int i = 0; i < N; i++) sum += values[i] * values[N - 1 - i];
  slot[TID] = sum;
}
//! file: main.hip
__attribute__((shared)) unsigned slot[64];
extern __attribute__((shared)) unsigned dynamic[];
__device__ void with_frame(), with_dynamic(), crowd();
__device__ inline __attribute__((always_inline)) unsigned serve(int first) {
  slot[TID] = TID;
  dynamic[TID] = TID + 1;
  for (int i = first; i < first + 3; i++) i % 3 == 0 ? with_frame() : i % 3 == 1 ? with_dynamic() : crowd();
  return slot[TID] + dynamic[TID];
}
__global__ void plain(int *out) { out[BID * 64 + TID] = serve(0) & 0xffff; }
__global__ void roomy(int *out) {
  static __attribute__((shared)) volatile unsigned own[100];
  own[TID] = TID * 11;
  unsigned x = serve(1);
  out[BID * 64 + TID] = x + own[TID] & 0xffff;
}
int main() {
  int *out = buffer<int>(128);
  plain<<<2, 64, 256>>>(out);
  long answer = weigh(out, 128);
  roomy<<<2, 64, 256>>>(out);
  printf("%ld %ld\n", answer, weigh(out, 128));
}

// Both launches reserve most of the shared memory. If `plain` inlined `count`, LLVM would put `bins` there.
//! only on hip*: only AMD's code generator does that
//! prints: 130778 68122
//! file: library.hip
#define STEP(k) x = (x ^ x >> 7) * (2 * (k) + 1) + (k);
#define STEPS4(k) STEP(k) STEP(k + 1) STEP(k + 2) STEP(k + 3)
#define STEPS16(k) STEPS4(k) STEPS4(k + 4) STEPS4(k + 8) STEPS4(k + 12)
#define STEPS64(k) STEPS16(k) STEPS16(k + 16) STEPS16(k + 32) STEPS16(k + 48)
__device__ int count(unsigned x) {
  struct { int key; short hits; } bins[4];
  for (int i = 0; i < 4; i++)
    bins[i].key = x * i, bins[i].hits = i;
  STEPS64(0) STEPS64(64) STEPS64(128)
  bins[x % 4].hits++;
  return (bins[(x >> 4) % 4].key + bins[(x >> 8) % 4].hits) & 255;
}
//! file: tiled.hip
__device__ int count(unsigned);
extern __shared__ int tile[];
__global__ void tiled(int *out) { tile[TID * 200] = count(TID), sync(), out[TID] = tile[(63 - TID) * 200]; }
void run_tiled(int *out, int bytes) { tiled<<<1, 64, bytes>>>(out); }
//! file: main.hip
__device__ int count(unsigned);
void run_tiled(int *, int);
__global__ void plain(int *out) { out[TID] = count(TID); }
int main() {
  int *out = buffer<int>(64), bytes = 52000;
  plain<<<1, 64, bytes>>>(out);
  long before = weigh(out, 64);
  run_tiled(out, bytes);
  printf("%ld %ld\n", before, weigh(out, 64));
}

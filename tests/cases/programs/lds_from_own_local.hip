// With its sole caller's count, `record` needs no pointer to `bins`. LLVM would then put that into shared
// memory, which the launch has reserved.
//! only on hip*22*: only AMD's code generator does that, and LLVM 19's does it for stock too
//! prints: 212646 43680
//! file: bin.h
struct Bin { int key; short hits; };
__device__ void record(int *, const Bin *, int);
//! file: library.hip
#include "bin.h"
__device__ NOINLINE void record(int *log, const Bin *bins, int count) {
  log[TID] += 1;
  for (int i = 0; i < count; i++)
    log[TID] += bins[i].key;
}
//! file: tiled.hip
#include "bin.h"
extern __shared__ int tile[];
__global__ void tiled(int *out, int count) {
  record(out, (Bin *)tile, count);
  tile[TID * 200] = TID, sync(), out[TID] = tile[(63 - TID) * 200];
}
void run_tiled(int *out, int bytes) { tiled<<<1, 64, bytes>>>(out, 0); }
//! file: main.hip
#include "bin.h"
void run_tiled(int *, int);
__global__ void plain(int *out) {
  unsigned x = TID * 2654435761u;
  Bin bins[4];
  for (int i = 0; i < 4; i++)
    bins[i].key = x * i, bins[i].hits = i;
  bins[x % 4].hits++;
  record(out, bins, 1);
  out[TID] += (bins[(x >> 4) % 4].key + bins[(x >> 8) % 4].hits) & 255;
}
int main() {
  int *out = buffer<int>(64), bytes = 52000;
  plain<<<1, 64, bytes>>>(out);
  long before = weigh(out, 64);
  run_tiled(out, bytes);
  printf("%ld %ld\n", before, weigh(out, 64));
}

// Both launches reserve most of the shared memory. Once `count` is inlined, LLVM would put `bins` there.
//! only on amd*: only AMD's code generator does that
//! prints: 182 182
//! file: library.cpp
#define STEP(k) x = (x ^ x >> 7) * (2 * ((k) % 29) + 3) + (k) % 61;
#define STEPS4(k) STEP(k) STEP(k + 1) STEP(k + 2) STEP(k + 3)
#define STEPS16(k) STEPS4(k) STEPS4(k + 4) STEPS4(k + 8) STEPS4(k + 12)
#define STEPS64(k) STEPS16(k) STEPS16(k + 16) STEPS16(k + 32) STEPS16(k + 48)
#pragma omp begin declare target
int count(unsigned x) {
  struct { int key; short hits; } bins[4];
  for (int i = 0; i < 4; i++)
    bins[i].key = x * i, bins[i].hits = i;
  STEPS64(0) STEPS64(64) STEPS64(128)
  bins[x % 4].hits++;
  return (bins[(x >> 4) % 4].key + bins[(x >> 8) % 4].hits) & 255;
}
#pragma omp end declare target
//! file: tiled.cpp
#include <omp.h>
#pragma omp begin declare target
int count(unsigned);
#pragma omp end declare target
int tiled() {
  int out[64];
#pragma omp target parallel num_threads(64) ompx_dyn_cgroup_mem(60000) map(from : out)
  {
    int *tile = (int *)llvm_omp_target_dynamic_shared_alloc(), t = omp_get_thread_num();
    tile[t * 230] = count(t);
#pragma omp barrier
    out[t] = tile[(63 - t) * 230];
  }
  return out[3];
}
//! file: main.cpp
#include <stdio.h>
#pragma omp begin declare target
int count(unsigned);
#pragma omp end declare target
int tiled();
int main() {
  int out[64];
#pragma omp target teams distribute parallel for num_teams(1) ompx_dyn_cgroup_mem(60000) map(from : out)
  for (int i = 0; i < 64; i++) out[i] = count(i);
  printf("%d %d\n", out[60], tiled());
}

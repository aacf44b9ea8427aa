// `row` and `work` are one array. Once `relax` is inlined, LLVM takes them for two, and misses its store.
//! prints: 1047135 939495
//! file: library.hip
extern __shared__ unsigned work[];
#define STEP(k) x = (x ^ x >> 7) * (2 * (k) + 1) + terms[k];
#define STEPS4(k) STEP(k) STEP(k + 1) STEP(k + 2) STEP(k + 3)
#define STEPS16(k) STEPS4(k) STEPS4(k + 4) STEPS4(k + 8) STEPS4(k + 12)
#define STEPS64(k) STEPS16(k) STEPS16(k + 16) STEPS16(k + 32) STEPS16(k + 48)
__device__ void relax(const unsigned *terms) {
  unsigned x = work[TID];
  STEPS64(0) STEPS64(64) STEPS64(128)
  work[TID] = x & 1023;
}
//! file: second.hip
extern __shared__ unsigned row[];
__device__ void relax(const unsigned *);
__global__ void second(int *out, unsigned *terms) { row[TID] = out[TID], relax(terms), out[TID] = row[TID]; }
void run_second(int *out, unsigned *terms) { second<<<1, 64, 256>>>(out, terms); }
//! file: main.hip
extern __shared__ unsigned row[];
__device__ void relax(const unsigned *);
void run_second(int *, unsigned *);
__global__ void first(int *out, unsigned *terms) { row[TID] = TID, relax(terms), out[TID] = row[TID]; }
int main() {
  int *out = buffer<int>(64);
  unsigned *terms = buffer<unsigned>(256);
  first<<<1, 64, 256>>>(out, terms);
  long before = weigh(out, 64);
  run_second(out, terms);
  printf("%ld %ld\n", before, weigh(out, 64));
}

// Neither compiled nor linked with optimisation.
//! flags: -O0
//! prints: 63 126
//! edit: second.hip: 2 * TID => 3 * TID
//! then prints: 63 189
//! then misses: lto=1
//! file: mirror.hip
__device__ int mirror(int x) {
  __shared__ int row[64];
  row[TID] = x, sync();
  return row[63 - TID];
}
//! file: second.hip
__device__ int mirror(int);
__global__ void twice(int *out) { out[TID] = mirror(2 * TID); }
void second(int *out) { twice<<<1, 64>>>(out); }
//! file: main.hip
__device__ int mirror(int);
void second(int *);
__global__ void once(int *out) { out[TID] = mirror(TID); }
int main() {
  int *out = buffer<int>(128);
  once<<<1, 64>>>(out);
  second(out + 64);
  printf("%d %d\n", at(out), at(out, 64));
}

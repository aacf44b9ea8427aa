// At -O0 a constructor is called through its alias, which LLVM 19 takes for a pointer.
//! only on hip19 hip22: the block is AMD's
//! flags: -O0
//! not split on hip19: shared memory that LLVM may overlook
//! prints: 13147680
//! file: main.hip
__shared__ int tile[64], row[64];
__device__ int flip(int v) { return tile[TID] = v, sync(), tile[63 - TID]; }
__device__ int mirror(int v) { return row[TID] = v, sync(), row[63 - TID]; }
struct Flipped {
  int value;
  __device__ Flipped(int);
};
__device__ Flipped::Flipped(int v) { value = flip(v); }
__global__ void constructs(int *out) {
  int mirrored = mirror(TID * 100);
  Flipped flipped(TID);
  out[TID] = flipped.value + mirrored + row[TID];
}
__global__ void sum(int *out) { out[TID] = flip(TID) + mirror(TID); }
int main() {
  int *out = buffer<int>(64);
  constructs<<<1, 64>>>(out);
  printf("%ld\n", weigh(out, 64));
}
//! file: other.hip
__device__ int flip(int), mirror(int);
__global__ void product(int *out) { out[TID] = mirror(TID) * flip(TID); }

// Two files declare dynamic shared memory, and only one of them needs it aligned.
//! prints: 0
//! file: aligned.hip
extern __attribute__((shared, aligned(64))) char dynamic[];
__device__ int misalignment() { char *volatile start = dynamic; return (long)start & 63; }
//! file: main.hip
extern __attribute__((shared)) char dynamic[];
__device__ int misalignment();
__global__ void check(int *out) {
  __attribute__((shared)) volatile int before;
  before = 1;
  dynamic[TID] = 1;
  sync();
  out[0] = misalignment();
  out[1] = dynamic[out[2]] + before;
}
int main() { int *out = buffer<int>(3); check<<<1, 4, 256>>>(out); printf("%d\n", at(out)); }

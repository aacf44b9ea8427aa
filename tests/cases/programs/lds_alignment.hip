// Two files declare dynamic shared memory. The first aligns it, for the code of both.
//! prints: 0 0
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
__global__ void alone(int *out) {
  __attribute__((shared)) volatile int before;
  char *volatile start = dynamic;
  before = 1;
  out[1] = ((long)start & 63) * before;
}
int main() {
  int *out = buffer<int>(3);
  check<<<1, 4, 256>>>(out);
  alone<<<1, 1, 256>>>(out);
  printf("%d %d\n", at(out), at(out, 1));
}

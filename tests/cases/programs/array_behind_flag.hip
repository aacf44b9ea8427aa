// An array of a known length, in a branch that a static flag always takes. Nothing foretells its stack.
//! only on hip*22*: LLVM 19 and CUDA have no arrays of variable length
//! prints: 599
//! file: flag.hip
static __device__ int enabled = 1;
__device__ int is_enabled() { return enabled; }
__device__ void enable(int value) { enabled = value; }
//! file: start.hip
__device__ void enable(int);
__global__ void start() { enable(1); }
//! file: main.hip
__device__ int is_enabled();
__global__ void use(int *out) {
  int length = 600;
  if (!is_enabled()) return;
  volatile int values[length];
  for (int i = 0; i < length; i++) values[i] = i;
  *out = values[length - 1 - TID];
}
int main() {
  int *out = buffer<int>(1);
  use<<<1, 1>>>(out);
  printf("%d\n", at(out));
}

// One kernel calls a function that is never to be inlined, and another demands that it be.
//! only on hip*: its assembly is AMD's
//! prints: 60 120
//! file: bump.hip
__device__ int counter;
__device__ NOINLINE void bump() {
  int values[60];
#pragma unroll
  for (int &value : values) asm volatile("v_mov_b32 %0, 1" : "=v"(value));
#pragma unroll
  for (int &value : values) { asm volatile("" : "+v"(value)); counter += value; }
}
//! file: main.hip
extern __device__ int counter;
__device__ void bump();
__global__ void plain(int *out) { bump(); *out = counter; }
__global__ __attribute__((flatten)) void flat(int *out) { bump(); *out = counter; }
int main() {
  int *out = buffer<int>(2);
  plain<<<1, 1>>>(out);
  flat<<<1, 1>>>(out + 1);
  printf("%d %d\n", at(out), at(out, 1));
}

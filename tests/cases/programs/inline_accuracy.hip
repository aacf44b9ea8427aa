// Two files have one inline division, and the second was compiled to approximate it. The first's prevails.
//! only on hip*: CUDA has no such option
//! compile: main.hip -o main.o
//! compile: rough.hip -fno-hip-fp32-correctly-rounded-divide-sqrt -o rough.o
//! prints: 0
//! file: divide.h
__device__ inline NOINLINE float divide(float a, float b) { return a / b; }
//! file: rough.hip
#include "divide.h"
__global__ void rough(float *out) { out[TID] = divide(TID + 1000, TID * 3 + 7); }
EXPORT(rough)
//! file: main.hip
#include "divide.h"
IMPORT(rough)
__global__ void exact(float *in, int *wrong) { wrong[TID] = in[TID] != divide(TID + 1000, TID * 3 + 7); }
int main() {
  float *quotients = buffer<float>(64);
  int *wrong = buffer<int>(64);
  launch(rough_handle, 1, 64, 0, quotients);
  exact<<<1, 64>>>(quotients, wrong);
  printf("%ld\n", weigh(wrong, 64));
}

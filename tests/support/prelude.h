// As much of the CUDA and HIP headers as the tests need; the real ones take seconds to compile.
#pragma once
#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __managed__ __attribute__((managed))
struct dim3 {
  unsigned x, y, z;
  __host__ __device__ constexpr dim3(unsigned x = 1) : x(x), y(1), z(1) {}
};
extern "C" {
int cudaLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
int __cudaPushCallConfiguration(dim3, dim3, unsigned long = 0, void * = 0);
int cudaConfigureCall(dim3, dim3, unsigned long = 0, void * = 0);
int __hipPushCallConfiguration(dim3, dim3, unsigned long = 0, void * = 0);
}

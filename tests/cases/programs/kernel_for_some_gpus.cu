// For two GPUs together. The host registers a kernel that only one image has; stock links it.
//! flags on cuda*: --offload-arch=sm_90
//! flags on hip*: --offload-arch=gfx1100
__global__ void everywhere(int *p) { *p = 1; }
#if !(defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900) && !defined(__gfx90a__)
__global__ void newer_only(int *p) { *p = 7; }
#endif
int main() {}

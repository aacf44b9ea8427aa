// Thrust's kernels are hidden templates. The host registers most; some only the device side has.
//! stock is wrong on cuda*-lto*: its LTO drops the kernels, which then fail to launch
//! image has: _Z6reduceIiEvPT_
//! image has: _Z6reduceIfEvPT_
template <class T> __attribute__((visibility("hidden"))) __global__ void reduce(T *p) { *p += 1; }
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
template __global__ void reduce<float>(float *);
#endif
int main() { reduce<int><<<1, 1>>>(0); }

//! not on *19*: clang 19 does not let a kernel take a kernel's address
//! image has: child
// Expected: one definition of child in the image. parent takes the kernel's address, so child is neither copied, internalised nor renamed.
typedef int cudaError_t;
typedef void *cudaStream_t;
extern "C" __device__ void *getBuffer(void *kernel, dim3, dim3, unsigned) { static void *buffer[2]; buffer[1] = kernel; return buffer; }
extern "C" __device__ cudaError_t launch(void *, cudaStream_t) { return 0; }
extern "C" __global__ void child(int *o) { *o = 1; }
extern "C" __global__ void parent(int *o) {
  void *b = getBuffer((void *)child, dim3(1), dim3(1), 0);
  *(int **)b = o;
  launch(b, 0);
}
int main() {}

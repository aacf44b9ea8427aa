// A table of virtual functions that nothing uses names a function that nothing defines.
//! only on hipld22: LLVM 19 and the new driver export the table, and so need the function
//! prints: 1
struct __attribute__((visibility("default"))) Unused {
  __device__ virtual int defined();
  __device__ virtual int missing();
};
__device__ int Unused::defined() { return 1; }
__global__ void set(int *out) { *out = 1; }
int main() {
  int *out = buffer<int>(1);
  set<<<1, 1>>>(out);
  printf("%d\n", at(out));
}

// Members repeat a device function, as a header without `inline` does. One has a kernel, and one replaces a weak function.
//! only on hip19 cuda19-lto cuda22-lto*: elsewhere stock refuses it
//! run: ar rcs libmember.a member.o strong.o
//! link: main.o libmember.a
//! prints: 6 12
//! image holds on cuda*: 0x12345
//! file: member.hip
__device__ int twice(int x) { return 2 * x; }
__global__ void second(int *out) { out[1] = twice(*out); }
EXPORT(second)
//! file: strong.hip
__device__ int twice(int x) { return 2 * x; }
__device__ int hook() { return 0x12345; }
int setup() { return 0; }
//! file: main.hip
int setup();
__attribute__((weak)) __device__ int hook() { return 1; }
__device__ int twice(int x) { return 2 * x; }
IMPORT(second)
__global__ void first(int *out) { *out = twice(3); out[2] = hook(); }
int main() {
  int *out = buffer<int>(3 + setup());
  first<<<1, 1>>>(out);
  launch(second_handle, 1, 1, 0, out);
  printf("%d %d\n", at(out), at(out, 1));
}

// A member with a kernel repeats a device function of the program's, as a header without `inline` does.
//! only on hip19 cuda19-lto cuda22-lto*: elsewhere stock refuses it
//! run: ar rcs libmember.a member.o
//! link: main.o libmember.a
//! prints: 6 12
//! file: member.hip
__device__ int twice(int x) { return 2 * x; }
__global__ void second(int *out) { out[1] = twice(*out); }
EXPORT(second)
//! file: main.hip
__device__ int twice(int x) { return 2 * x; }
IMPORT(second)
__global__ void first(int *out) { *out = twice(3); }
int main() {
  int *out = buffer<int>(2);
  first<<<1, 1>>>(out);
  launch(second_handle, 1, 1, 0, out);
  printf("%d %d\n", at(out), at(out, 1));
}

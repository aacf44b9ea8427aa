// A register that assembly declares for itself has the name of a variable.
//! only on cuda*: the assembly is PTX
//! prints: 5
__device__ int p = 5;
__global__ void choose(int *out) {
  asm("{ .reg .pred p; setp.eq.s32 p, %1, 0; selp.s32 %0, %2, 0, p; }" : "=r"(*out) : "r"(TID), "r"(p));
}
int main() {
  int *out = buffer<int>(1);
  choose<<<1, 1>>>(out);
  printf("%d\n", at(out));
}

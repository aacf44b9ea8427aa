// Callees only store to a shared array. The kernel reads it, after a call that turns out to be by name.
//! not split on hip19 hipld19: shared memory that LLVM may overlook
//! prints: 21
//! file: runner.hip
typedef void (*Step)(int);
static __device__ NOINLINE void run(Step step, int x) { step(x); }
__device__ auto runner() { return run; }
//! file: main.hip
typedef void (*Step)(int);
__device__ void (*runner())(Step, int);
static __attribute__((shared)) int result[64];
static __device__ void twice(int x) { result[TID] = 2 * x; }
static __device__ void thrice(int x) { result[TID] = 3 * x; }
__device__ Step steps[] = {twice, thrice};
__global__ void use(int *out, int which) { runner()(steps[which], 7); *out = result[TID]; }
int main() {
  int *out = buffer<int>(1);
  use<<<1, 1>>>(out, 1);
  printf("%d\n", at(out));
}

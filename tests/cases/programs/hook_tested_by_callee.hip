// As in hook_in_static, but what tests the pointer is itself behind a table.
//! prints: 599 1
//! file: hook.hip
static __device__ int (*hook)(int);
__device__ void set(int (*function)(int)) { hook = function; }
static __device__ int is_set() { return hook != nullptr; }
static __device__ int zero() { return 0; }
__device__ int (*questions[])() = {is_set, zero};
__device__ int call(int x) { return hook(x); }
//! file: main.hip
__device__ void set(int (*)(int));
__device__ int call(int);
extern __device__ int (*questions[])();
static __device__ int deep(int x) {
  volatile int values[600];
  for (int i = 0; i < 600; i++) values[i] = i;
  return values[599 - x];
}
__global__ void start() { set(deep); }
__global__ void test(int *out) { out[1] = questions[TID](); }
__global__ void use(int *out) { out[0] = call(TID); }
int main() {
  int *out = buffer<int>(2);
  start<<<1, 1>>>();
  test<<<1, 1>>>(out);
  use<<<1, 1>>>(out);
  printf("%d %d\n", at(out), at(out, 1));
}

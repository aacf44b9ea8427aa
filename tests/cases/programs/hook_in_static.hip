// A static pointer is only ever set to one function, with a large frame. Another kernel just tests it.
//! prints: 599 1
//! file: hook.hip
static __device__ int (*hook)(int);
__device__ void set(int (*function)(int)) { hook = function; }
__device__ bool is_set() { return hook; }
__device__ int call(int x) { return hook(x); }
//! file: main.hip
__device__ void set(int (*)(int));
__device__ bool is_set();
__device__ int call(int);
static __device__ int deep(int x) {
  volatile int values[600];
  for (int i = 0; i < 600; i++) values[i] = i;
  return values[599 - x];
}
__global__ void start() { set(deep); }
__global__ void test(int *out) { out[1] = is_set(); }
__global__ void use(int *out) { out[0] = call(TID); }
int main() {
  int *out = buffer<int>(2);
  start<<<1, 1>>>();
  test<<<1, 1>>>(out);
  use<<<1, 1>>>(out);
  printf("%d %d\n", at(out), at(out, 1));
}

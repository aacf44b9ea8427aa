// A static pointer's one value follows from a static flag, which a third kernel never changes.
//! prints: 599
//! file: hook.hip
static __device__ int (*hook)(int);
static __device__ int verbose;
static __device__ int chatty(int x) { return x; }
static __device__ int deep(int x) {
  volatile int values[600];
  for (int i = 0; i < 600; i++) values[i] = i;
  return values[599 - x];
}
__device__ void set_verbose(int value) { verbose = value; }
__device__ void install() { hook = verbose ? chatty : deep; }
__device__ int call(int x) { return hook(x); }
//! file: main.hip
__device__ void set_verbose(int), install();
__device__ int call(int);
__global__ void configure() { set_verbose(0); }
__global__ void start() { install(); }
__global__ void use(int *out) { *out = call(TID); }
int main() {
  int *out = buffer<int>(1);
  start<<<1, 1>>>();
  use<<<1, 1>>>(out);
  printf("%d\n", at(out));
}

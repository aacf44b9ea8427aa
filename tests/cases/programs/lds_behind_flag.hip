// A log in shared memory is never used, and with it there would be no room for the launch's own.
//! prints: 5
//! file: log.hip
static __device__ int tracing;
__device__ void trace(int value) { tracing = value; }
__device__ int note(int x) {
  static __attribute__((shared)) volatile int log[8000];
  return tracing ? log[x] = log[x ^ 1] : x;
}
//! file: main.hip
__device__ void trace(int);
__device__ int note(int);
extern __attribute__((shared)) volatile int dynamic[];
__global__ void start() { trace(0); }
__global__ void use(int *out) { dynamic[12000 + TID] = note(TID) + 5; *out = dynamic[12000]; }
int main() {
  int *out = buffer<int>(1);
  use<<<1, 1, 49152>>>(out);
  printf("%d\n", at(out));
}

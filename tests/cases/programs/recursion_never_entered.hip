// Only the whole program shows that a static flag is never set, and so that no kernel recurses.
//! prints: 7
//! file: flag.hip
static __device__ int is_deep;
__device__ void set(int value) { is_deep = value; }
__device__ __attribute__((noinline)) int descend(int n) { return n < 2 ? n : descend(n - 1) * 3 ^ descend(n - 2); }
__device__ int get(int x) { return is_deep ? descend(x) : x + 7; }
//! file: main.hip
__device__ void set(int);
__device__ int get(int);
__global__ void start() { set(0); }
__global__ void use(int *out) { *out = get(TID); }
int main() {
  int *out = buffer<int>(1);
  start<<<1, 1>>>();
  use<<<1, 1>>>(out);
  printf("%d\n", at(out));
}

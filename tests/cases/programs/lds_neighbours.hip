// Two kernels of a file use a large shared array, for which the launch of a third leaves no room.
//! prints: 5
//! file: others.hip
__device__ NOINLINE int common(int x) { static __attribute__((shared)) volatile int c[64]; return c[x] = x; }
#define USER(n) __global__ void user##n(int *out) { out[n] = common(TID); }
USER(1) USER(2) USER(3) USER(4) USER(5) USER(6) USER(7) USER(8)
__device__ int small(int), large(int);
__device__ int work(int x, bool needs_more) { return small(x) + (needs_more ? large(x) : 0); }
//! file: main.hip
__device__ NOINLINE int small(int x) { static __attribute__((shared)) volatile int s[64]; return s[x] = x; }
__device__ NOINLINE int large(int x) { static __attribute__((shared)) volatile int l[8000]; return l[x] = x; }
extern __attribute__((shared)) volatile int dynamic[];
__global__ void first(int *out) { *out = small(TID) + large(TID); }
__global__ void second(int *out) { *out = small(TID) * large(TID); }
// These hand theirs to a function.
__attribute__((shared)) volatile int tile[8000];
static __device__ NOINLINE int fill(volatile int *array) { return array[TID] = 1; }
__global__ void third(int *out) { *out = small(TID) + fill(tile); }
__global__ void fourth(int *out) { *out = small(TID) * fill(tile); }
// These differ by what only the link shows.
__device__ int work(int, bool);
__global__ void with_large(int *out) { dynamic[TID] = *out = work(TID, true); }
__global__ void without(int *out) { dynamic[12000 + TID] = *out = work(TID, false); }
__global__ void use(int *out) { dynamic[12000 + TID] = small(TID) + 5; *out = dynamic[12000]; }
int main() {
  int *out = buffer<int>(1);
  use<<<1, 1, 49152>>>(out);
  printf("%d\n", at(out));
}

// The runtime finds the format strings of both units in the merged metadata note.
//! not on cuda*: only HIP has buffered printf
//! prints: one 1 two 2
//! flags: -mprintf-kind=buffered
//! libraries: yes
//! file: a.hip
extern "C" __device__ int printf(const char *, ...);
__global__ void one(int x) { printf("one %d ", x); }
EXPORT(one)
//! file: main.hip
extern "C" __device__ int printf(const char *, ...);
IMPORT(one)
__global__ void two(int x) { printf("two %d\n", x); }
int main() { launch(one_handle, 1, 1, 0, 1); finish(); two<<<1, 1>>>(2); finish(); }

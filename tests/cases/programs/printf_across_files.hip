// The runtime finds the format strings of both files in the merged metadata note.
//! stock cannot run on hip22* hipld22: the runtime reads only the first of its metadata notes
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

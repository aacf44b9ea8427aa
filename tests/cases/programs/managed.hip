// A managed variable, written by the host and by kernels of two files.
//! not on hip19: stock 19 registers it wrongly, and the host crashes on its first access
//! not on cuda*: clang has no __managed__ for CUDA
//! prints: 8 48
//! file: a.hip
__managed__ int both = 7;
__global__ void next() { both += 1; }
int &host_view() { return both; }
EXPORT(next)
//! file: main.hip
extern __managed__ int both;
int &host_view();
IMPORT(next)
__global__ void twice() { both *= 2; }
int main() {
  launch(next_handle, 1, 1, 0); finish(); printf("%d ", host_view());
  host_view() = 23; launch(next_handle, 1, 1, 0); twice<<<1, 1>>>(); finish(); printf("%d\n", host_view());
}

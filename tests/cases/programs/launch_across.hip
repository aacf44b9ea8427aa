// As shared_state.hip, but main.hip launches the kernels of other files by name.
//! not on cuda22: nvlink refuses the kernels, which clang declares as plain functions
//! prints: 133 266 1128 11 201 3 77 1
//! file: a.hip
__device__ int counter = 5;
__device__ int cells[4] = {1, 2, 3, 4};
static __device__ int own = 10;
__device__ NOINLINE int ticket() { static int next; return ++next; }
__global__ void add() { __atomic_fetch_add(&counter, 1, __ATOMIC_RELAXED); }
__global__ void bump_a() { own++; ticket(); }
__global__ void read_a(int *o) { *o = own; }
__global__ void read_cell(int *o) { *o = cells[2]; }
//! file: b.hip
extern __device__ int counter, cells[4];
__device__ int ticket();
__device__ int *cursor = &cells[2];
static __device__ int own = 200;
__global__ void twice() { counter *= 2; }
__global__ void bump_b() { own++; ticket(); }
__global__ void read_b(int *o) { *o = own; }
__global__ void through() { *cursor = 77; }
//! file: main.hip
extern __device__ int counter;
__device__ int ticket();
__global__ void add(), twice(), bump_a(), bump_b(), through(), read_a(int *), read_b(int *), read_cell(int *);
__global__ void third(int *o) { *o = ticket(); }
__global__ void where(int **o) { *o = &counter; }
int main() {
  int *o = buffer<int>(4), **p = buffer<int *>(1);
  add<<<2, 64>>>(); printf("%d ", get(counter));
  twice<<<1, 1>>>(); printf("%d ", get(counter));
  put(counter, 1000); add<<<2, 64>>>(); printf("%d ", get(counter));
  bump_a<<<1, 1>>>(); bump_b<<<1, 1>>>(); through<<<1, 1>>>();
  read_a<<<1, 1>>>(o); read_b<<<1, 1>>>(o + 1); third<<<1, 1>>>(o + 2); read_cell<<<1, 1>>>(o + 3);
  where<<<1, 1>>>(p);
  printf("%d %d %d %d %d\n", at(o), at(o, 1), at(o, 2), at(o, 3), at(p) == address_of(counter));
}

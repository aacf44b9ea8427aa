// Mutable device variables: shared by files, seen by the host, statics of one name, a function-local static, initialisers that point at other variables.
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
EXPORT(add) EXPORT(bump_a) EXPORT(read_a) EXPORT(read_cell)
//! file: b.hip
extern __device__ int counter, cells[4];
__device__ int ticket();
__device__ int *cursor = &cells[2];
static __device__ int own = 200;
__global__ void twice() { counter *= 2; }
__global__ void bump_b() { own++; ticket(); }
__global__ void read_b(int *o) { *o = own; }
__global__ void through() { *cursor = 77; }
EXPORT(twice) EXPORT(bump_b) EXPORT(read_b) EXPORT(through)
//! file: main.hip
extern __device__ int counter;
__device__ int ticket();
IMPORT(add) IMPORT(bump_a) IMPORT(read_a) IMPORT(read_cell) IMPORT(twice) IMPORT(bump_b) IMPORT(read_b) IMPORT(through)
__global__ void third(int *o) { *o = ticket(); }
__global__ void where(int **o) { *o = &counter; }
int main() {
  int *o = buffer<int>(4), **p = buffer<int *>(1);
  launch(add_handle, 2, 64, 0); printf("%d ", get(counter));
  launch(twice_handle, 1, 1, 0); printf("%d ", get(counter));
  put(counter, 1000); launch(add_handle, 2, 64, 0); printf("%d ", get(counter));
  launch(bump_a_handle, 1, 1, 0); launch(bump_b_handle, 1, 1, 0); launch(through_handle, 1, 1, 0);
  launch(read_a_handle, 1, 1, 0, o); launch(read_b_handle, 1, 1, 0, o + 1); third<<<1, 1>>>(o + 2); launch(read_cell_handle, 1, 1, 0, o + 3);
  where<<<1, 1>>>(p);
  printf("%d %d %d %d %d\n", at(o), at(o, 1), at(o, 2), at(o, 3), at(p) == address_of(counter));
}

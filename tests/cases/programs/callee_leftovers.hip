// Behind a table: a stack array and a log that a large constant turns off, and a trace that is never read.
//! stock cannot run on hip*19: it misplaces shared memory behind pointers
//! not on cuda22: without LTO, stock keeps both arrays
//! prints: 6
//! file: options.hip
#define TEN(x) x, x + 1, x + 2, x + 3, x + 4, x + 5, x + 6, x + 7, x + 8, x + 9
#define FIFTY(x) TEN(x), TEN(x + 10), TEN(x + 20), TEN(x + 30), TEN(x + 40)
#define MANY(x) FIFTY(x), FIFTY(x + 50), FIFTY(x + 100), FIFTY(x + 150), FIFTY(x + 200), FIFTY(x + 250)
static __device__ const int options[] = {MANY(0), MANY(7000), MANY(8000), MANY(9000), MANY(10000), MANY(11000), MANY(12000)};
__device__ int option(int i) { return options[i]; }
//! file: main.hip
__device__ int option(int);
static __attribute__((shared)) int trace[7000];
extern __attribute__((shared)) volatile int dynamic[];
__device__ int dump(int i) { return trace[i]; }
__device__ NOINLINE int leaf(int x) { volatile int values[4]; values[x] = 5; return values[x]; }
__device__ int note(int x) {
  static __attribute__((shared)) volatile int log[7000];
  trace[x] = x;
  if (option(0)) { volatile int own[6000]; own[x] = log[x]; log[x ^ 1] = x = own[x ^ 1]; }
  return leaf(x) + 1;
}
__device__ int other(int x) { return option(x); }
__device__ int (*table[])(int) = {note, other};
__global__ void use(int *out) { dynamic[12000 + TID] = table[TID](TID); *out = dynamic[12000]; }
int main() {
  int *out = buffer<int>(1);
  use<<<1, 1, 49152>>>(out);
  printf("%d\n", at(out));
}

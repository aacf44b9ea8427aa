// Two kernels whose dynamic memory begins at different offsets share a helper, which must be told the
// kernel's number. LLVM 19 passes that on only if some static variable needs it too.
//! only on hip*: the number is AMD's
//! prints: 91392 218368 218411680
__device__ NOINLINE int mirror(int x) {
  extern __shared__ int row[];
  row[TID] = x, sync(), x = row[63 - TID], sync();
  return x;
}
__device__ NOINLINE int stage(int x) {
  __shared__ int kept[64];
  kept[TID] = x, sync(), x += mirror(x), x += kept[TID ^ 1], sync();
  return x;
}
__device__ NOINLINE int swapped(int x) {
  __shared__ int pairs[64];
  pairs[TID] = x, sync(), x = pairs[TID ^ 2], sync();
  return x;
}
__global__ void basic(int *out) { out[TID] = stage(TID); }
__global__ void large(int *out) {
  __shared__ int own[64];
  own[TID] = TID, sync();
  int x = stage(1000 * TID);
  out[TID] = x + own[63 - TID];
}
template <int N> __global__ void other(int *out) { out[TID] = swapped(TID + N); }
int main() {
  int *out = buffer<int>(64);
  other<0><<<1, 64>>>(out);
  other<1><<<1, 64>>>(out);
  other<2><<<1, 64>>>(out);
  long first = weigh(out, 64);
  basic<<<1, 64, 256>>>(out);
  long second = weigh(out, 64);
  large<<<1, 64, 256>>>(out);
  printf("%ld %ld %ld\n", first, second, weigh(out, 64));
}

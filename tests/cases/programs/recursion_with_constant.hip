// One of two kernels gives a recursive function a constant. Unrolled for that, its frames would
// overflow the stack that the runtime guesses.
//! same as stock: the function must have all its callers
//! prints: 351
__device__ __attribute__((noinline)) int walk(const int *leaves, int node, int depth, int count) {
  if (!depth) return leaves[node & 63];
  int sum = 0;
  for (int child = 0; child < (node & 1) + 1; child++) {
    int below = walk(leaves, 2 * node + child, depth - 1, count);
#pragma unroll
    for (int k = 0; k < count; k++) sum += (below ^ k) % (k + 3 + node);
  }
  return sum % 1001;
}
__global__ void fixed(int *leaves, int *out, int depth) { *out = walk(leaves, 1, depth, 24); }
__global__ void any(int *leaves, int *out, int depth, int count) { *out = walk(leaves, 1, depth, count); }
int main() {
  int *leaves = buffer<int>(64), *out = buffer<int>(1);
  any<<<1, 1>>>(leaves, out, 1, 5);
  fixed<<<1, 1>>>(leaves, out, 6);
  printf("%d\n", at(out));
}

// Two kernels call a large function with an array. Inlined into the recursive one, it would
// overflow the stack that the runtime guesses.
//! same as stock: the function must have all its callers
//! prints: 102 726
__device__ int leaf(int i) {
  int w[64];
#pragma unroll
  for (int k = 0; k < 64; k++) w[k] = (i * k + 3) % 7 / (k % 2 + i + 1);
  for (int k = 0; k < i + 3; k++) w[k * i & 63] += w[(k + i) & 63];
  int sum = 0;
#pragma unroll
  for (int k = 0; k < 64; k++) sum += w[(k * 5 + i) & 63] * (k + 1) % (i + 5);
  return sum;
}
__device__ int walk(int node, int depth) {
  return depth ? walk(2 * node, depth - 1) * 3 % 1001 ^ walk(2 * node + 1, depth - 1) : leaf(node & 3);
}
__global__ void tree(int *out, int depth) { out[1] = walk(1, depth); }
__global__ void direct(int *out, int i) { out[0] = leaf(i); }
int main() {
  int *out = buffer<int>(2);
  direct<<<1, 1>>>(out, 2);
  tree<<<1, 1>>>(out, 5);
  printf("%d %d\n", at(out), at(out, 1));
}

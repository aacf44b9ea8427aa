// At -Oz, even a small function with an array is inlined only if it has one caller.
//! flags: -Oz
//! same as stock: the function must have all its callers
//! prints: 2 327
//! file: leaf.hip
__device__ int leaf(int i) {
  int w[64];
  for (int k = 0; k < 64; k++) w[k] = (i * k + 3) % 7;
  for (int k = 0; k < i + 3; k++) w[k * i & 63] += w[(k + i) & 63];
  return w[i * 5 & 63];
}
//! file: main.hip
__device__ int leaf(int);
__device__ int walk(int node, int depth) {
  return depth ? walk(2 * node, depth - 1) * 3 % 1001 ^ walk(2 * node + 1, depth - 1) : leaf(node & 3);
}
__global__ void direct(int *out, int i) { out[0] = leaf(i); }
__global__ void tree(int *out, int depth) { out[1] = walk(1, depth); }
int main() {
  int *out = buffer<int>(2);
  direct<<<1, 1>>>(out, 2);
  tree<<<1, 1>>>(out, 5);
  printf("%d %d\n", at(out), at(out, 1));
}

// A virtual method calls two large functions with arrays, one of which a kernel calls too.
// Inlined into the method, that one's array would lie under the other's.
//! same as stock: the function must have all its callers
//! prints: 27886 63859
template <int Seed> __device__ int solve(int i) {
  int w[140];
#pragma unroll
  for (int k = 0; k < 64; k++) w[k * 2] = (i * k + Seed) % 7 * 100 / (k + i + 1);
  int sum = 0;
#pragma unroll
  for (int k = 0; k < 64; k++) sum += w[((k * 5 + i) & 63) * 2] * (k + 1);
  return sum;
}
struct Model {
  __device__ virtual int eval(int) = 0;
};
struct Full : Model {
  __device__ int eval(int i) override { return solve<1>(i) + solve<2>(i) + solve<2>(i + 1); }
};
__global__ void make(Model *model) { new (model) Full; }
__global__ void run(Model *model, int *out, int i) { out[1] = model->eval(i); }
__global__ void direct(int *out, int i) { out[0] = solve<1>(i); }
int main() {
  int *out = buffer<int>(2);
  Model *model = (Model *)buffer<long>(1);
  direct<<<1, 1>>>(out, 2);
  make<<<1, 1>>>(model);
  run<<<1, 1>>>(model, out, 5);
  printf("%d %d\n", at(out), at(out, 1));
}

// A large function without arrays, inlined into a virtual method's loop, would spill more than the
// stack that the runtime guesses can hold.
//! same as stock: the function must have all its callers
//! prints: 881 1762
__device__ int smooth(int below, int node) {
  int sum = 0;
#pragma unroll
  for (int k = 0; k < 200; k++) sum += (below ^ k) % (k + 3 + node);
  return sum % 1001;
}
struct Model {
  __device__ virtual int eval(int *, int) = 0;
};
struct Full : Model {
  __device__ int eval(int *in, int node) override {
    int sum = 0;
    for (int cell = 0; cell < (node & 3) + 1; cell++) sum += smooth(in[cell], node);
    return sum;
  }
};
__global__ void make(Model *model) { new (model) Full; }
__global__ void run(Model *model, int *in, int *out, int node) { out[1] = model->eval(in, node); }
__global__ void direct(int *in, int *out, int node) { out[0] = smooth(in[7], node); }
int main() {
  int *out = buffer<int>(2), *in = buffer<int>(64);
  Model *model = (Model *)buffer<long>(1);
  direct<<<1, 1>>>(in, out, 2);
  make<<<1, 1>>>(model);
  run<<<1, 1>>>(model, in, out, 5);
  printf("%d %d\n", at(out), at(out, 1));
}

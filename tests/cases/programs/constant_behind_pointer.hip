// A virtual method gives a function a constant, and a kernel a variable. Unrolled for the constant,
// it would spill more than the stack that the runtime guesses can hold.
//! same as stock on hip*: the function must have all its callers; for CUDA, clang has used the pragma up
//! prints: 63 241
__device__ NOINLINE int smooth(const int *in, int node, int count) {
  int sum = 0;
  for (int cell = 0; cell < (node & 3) + 1; cell++) {
    int below = in[cell];
#pragma clang loop unroll(full)
    for (int k = 0; k < count; k++) sum += (below ^ k) % (k + 3 + node);
  }
  return sum % 1001;
}
struct Model {
  __device__ virtual int eval(int *, int) = 0;
};
struct Full : Model {
  __device__ int eval(int *in, int i) override { return smooth(in, i, 128) + 1; }
};
__global__ void make(Model *model) { new (model) Full; }
__global__ void run(Model *model, int *in, int *out, int i) { out[1] = model->eval(in, i); }
__global__ void direct(int *in, int *out, int node, int count) { out[0] = smooth(in, node, count); }
int main() {
  int *out = buffer<int>(2), *in = buffer<int>(64);
  Model *model = (Model *)buffer<long>(1);
  direct<<<1, 1>>>(in, out, 2, 7);
  make<<<1, 1>>>(model);
  run<<<1, 1>>>(model, in, out, 5);
  printf("%d %d\n", at(out), at(out, 1));
}

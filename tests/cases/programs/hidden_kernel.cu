// Thrust's kernels are hidden templates, which the host registers all the same.
//! configs: cuda22-lto cuda19-lto
//! stock is wrong: its LTO drops the kernel, which then fails to launch
//! image has: _Z6reduceIiEvPT_
template <class T> __attribute__((visibility("hidden"))) __global__ void reduce(T *p) { *p += 1; }
int main() { reduce<int><<<1, 1>>>(0); }

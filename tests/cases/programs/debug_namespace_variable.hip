// A variable in a namespace, in a unit without code, must bring its compile unit along.
//! flags: -g
//! prints: 3
namespace statistics { __device__ int launches = 2; }
__global__ void count() { statistics::launches++; }
int main() {
  count<<<1, 1>>>();
  printf("%d\n", get(statistics::launches));
}

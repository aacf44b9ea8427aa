// A type's name holds the word "internal". The kernel must store the value of the strong definition.
//! prints: 2468ace1
//! image holds: 0x2468ace1
//! file: types.h
struct internal;
template <class A, class B> struct Outer { struct In { int a, b, c; }; };
using Result = Outer<int, internal *>::In;
__device__ Result value();
//! file: a.hip
#include "types.h"
__attribute__((weak)) __device__ Result value() { return {0x1111, 1}; }
__global__ void ask(int *p) { *p = value().a; }
int main() { int *o = buffer<int>(1); ask<<<1, 1>>>(o); printf("%x\n", at(o)); }
//! file: b.hip
#include "types.h"
__device__ Result value() { return {0x2468ace1, 1}; }

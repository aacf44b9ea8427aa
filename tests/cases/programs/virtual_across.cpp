//! prints: 42
// Expected: prints "42". One kernel stores the vtable pointer, another calls through it; the caller must own the callee's registers, stack and LDS.
#include <cstdio>
#include <new>
#pragma omp begin declare target
struct B { virtual int f(int) const = 0; };
struct D : B { int f(int x) const override { volatile int a[64]; for (int i = 0; i < 64; i++) a[i] = i; return a[x]; } };
#pragma omp end declare target
int main() {
  alignas(8) char buf[sizeof(D)]; int r = 42;
#pragma omp target data map(alloc : buf)
  {
#pragma omp target
    new (buf) D;
#pragma omp target map(tofrom : r)
    r = reinterpret_cast<B *>(buf)->f(r);
  }
  printf("%d\n", r);
}

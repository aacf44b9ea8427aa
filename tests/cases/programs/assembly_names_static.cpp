// Were the static renamed, the call would go to the C library's function of that name.
//! only on cpu*: x86 assembly
//! not split: assembly that names a symbol
//! prints: 42
extern "C" int printf(const char *, ...);
#pragma omp begin declare target
extern "C" {
__attribute__((used)) static long random() { return 42; }
}
#pragma omp end declare target
int main() {
  long result;
#pragma omp target map(from : result)
  asm volatile("sub $128, %%rsp; call random; add $128, %%rsp" : "=a"(result)::"rcx", "rdx", "rsi", "rdi", "memory");
  printf("%ld\n", result);
}

//! not on cuda*: only HIP has buffered printf
//! flags: -mprintf-kind=buffered
// Expected: with -mprintf-kind=buffered, the image's single metadata note lists both format strings under amdhsa.printf.
extern "C" __attribute__((device)) int printf(const char *, ...);
extern "C" __attribute__((global)) void k1(int x) { printf("one %d\n", x); }
extern "C" __attribute__((global)) void k2(int x) { printf("two %d\n", x); }
extern "C" __device__ void *__printf_alloc(unsigned) { return nullptr; }
int main() {}

//! not on cuda*: only HIP has buffered printf
//! flags: -mprintf-kind=buffered
// Expected: with -mprintf-kind=buffered, the image's single metadata note lists both format strings under amdhsa.printf.
extern "C" __attribute__((device)) int printf(const char *, ...);
extern "C" __attribute__((global)) void k1(int x) { printf("one %d\n", x); }
extern "C" __attribute__((global)) void k2(int x) { printf("two %d\n", x); }
__device__ __attribute__((address_space(1))) char *free_space;
extern "C" __device__ auto __printf_alloc(unsigned) { return free_space; }
int main() {}

// Expected: links, and k1 and k2 each hold their own LDS layout. swap() must be a private copy per unit: its code bakes in one module's offsets and kernel IDs.
#define DEV __attribute__((device))
#define KERNEL extern "C" __attribute__((global))
extern __attribute__((shared)) int dyn[];
DEV __attribute__((noinline)) int swap(int x) {
  __attribute__((shared)) int s[64];
  s[x] = x; dyn[x] = x; sync();
  return s[x ^ 1] + dyn[x ^ 1];
}
KERNEL void k1(int *o) { *o = swap(*o); }
KERNEL void k2(int *o) { __attribute__((shared)) int own[512]; own[*o] = 1; *o = swap(*o) + own[o[1]]; }
int main() {}

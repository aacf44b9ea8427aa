// Expected: links. One 40 KB __constant__ table used by two kernels; a copy per unit overflows the 64 KB bank in nvlink.
static __attribute__((constant)) const int table[10000] = {1, 2, 3};
extern "C" __attribute__((global)) void k1(int *o) { *o = table[*o]; }
extern "C" __attribute__((global)) void k2(int *o) { *o = table[*o + 1]; }
int main() {}

//! image has: scale
// Expected: one scale in the image, read at run time. Its IR says "constant", but the host overwrites it; a private copy folds to zero or misses the update.
__attribute__((constant)) int scale[4];
extern "C" __attribute__((global)) void k1(int *o) { *o = scale[0]; }
extern "C" __attribute__((global)) void k2(int *o) { *o = scale[1]; }
int main() {}

// Declarations within a kernel's own assembly must stay in that kernel.
//! only on cuda*: PTX assembly
#define USE_BUFFER(size) \
  asm volatile("{\n.shared .align 4 .b8 buffer[" #size "];\n.reg .u32 at;\nmov.u32 at, buffer;\n" \
               "add.u32 at, at, %0;\nst.volatile.shared.u32 [at], %0;\n}" ::"r"(i))
__global__ void big(int i) { USE_BUFFER(4096); }
__global__ void small(int i) { USE_BUFFER(16); }
int main() {}

// Managed memory, textures and surfaces, in a compressed bundle for two architectures.
//! not on cuda*: clang has no __managed__ for CUDA
//! flags: --offload-arch=gfx1100
// Stock 19 passes this one on to the host linker.
//! flags on hip22*: --offload-compress
//! image has: shared_with_host
template <class T, int dimensions, int normalised> struct __attribute__((device_builtin_texture_type)) texture { int words[22]; };
template <class T, int dimensions> struct __attribute__((device_builtin_surface_type)) surface { long word; };
__managed__ int shared_with_host = 7;
texture<float, 2, 1> picture;
surface<void, 3> canvas;
__global__ void touch(int *p) { *p = shared_with_host; }
int main() { touch<<<1, 1>>>(0); }

// Lets one source run as both CUDA and HIP. Every such case includes it, after prelude.h.
#pragma once
typedef unsigned long size_t;

#define NOINLINE __attribute__((noinline))
#ifdef __HIP__
#define RUNTIME(name) hip##name
#define TID ((int)__builtin_amdgcn_workitem_id_x())
#define BID ((int)__builtin_amdgcn_workgroup_id_x())
__device__ inline void sync() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
#else
#define RUNTIME(name) cuda##name
#define TID ((int)__nvvm_read_ptx_sreg_tid_x())
#define BID ((int)__nvvm_read_ptx_sreg_ctaid_x())
__device__ inline void sync() { __syncthreads(); }
#endif

__device__ inline void *operator new(size_t, void *place) { return place; }

enum Direction { TO_DEVICE = 1, TO_HOST = 2 };
extern "C" {
int RUNTIME(Malloc)(void **, size_t);
int RUNTIME(Memcpy)(void *, const void *, size_t, Direction);
int RUNTIME(MemcpyToSymbol)(const void *, const void *, size_t, size_t, Direction);
int RUNTIME(MemcpyFromSymbol)(void *, const void *, size_t, size_t, Direction);
int RUNTIME(GetSymbolAddress)(void **, const void *);
int RUNTIME(DeviceSynchronize)();
int RUNTIME(GetLastError)();
const char *RUNTIME(GetErrorName)(int);
int printf(const char *, ...);
void exit(int);
}

inline void ok(int error) {
  if (error) printf("error %s\n", RUNTIME(GetErrorName)(error)), exit(1);
}

inline void finish() {
  ok(RUNTIME(GetLastError)());
  ok(RUNTIME(DeviceSynchronize)());
}

// Device memory, zeroed.
template <class T> T *buffer(int count) {
  T zeros[count], *memory;
  __builtin_memset(zeros, 0, sizeof zeros);
  ok(RUNTIME(Malloc)((void **)&memory, sizeof zeros));
  ok(RUNTIME(Memcpy)(memory, zeros, sizeof zeros, TO_DEVICE));
  return memory;
}

template <class T> T at(const T *memory, int index = 0) {
  T value;
  finish();
  ok(RUNTIME(Memcpy)(&value, memory + index, sizeof value, TO_HOST));
  return value;
}

// A sum that depends on the order of the values.
inline long weigh(const int *memory, int count) {
  int values[count];
  finish();
  ok(RUNTIME(Memcpy)(values, memory, sizeof values, TO_HOST));
  long sum = 0;
  for (int i = 0; i < count; i++) sum += (i + 1L) * values[i];
  return sum;
}

template <class T> void put(const T &symbol, const T &value) {
  finish();
  ok(RUNTIME(MemcpyToSymbol)(&symbol, &value, sizeof value, 0, TO_DEVICE));
}

template <class T> T get(const T &symbol) {
  T value;
  finish();
  ok(RUNTIME(MemcpyFromSymbol)(&value, &symbol, sizeof value, 0, TO_HOST));
  return value;
}

template <class T> T *address_of(const T &symbol) {
  void *address;
  ok(RUNTIME(GetSymbolAddress)(&address, &symbol));
  return (T *)address;
}

// These launch a kernel of another file by a handle. To name it would list it in the device code's
// __clang_gpu_used_external, which is a case of its own.
#if defined(__HIP_DEVICE_COMPILE__) || defined(__CUDA_ARCH__)
#define EXPORT(kernel)
#else
#define EXPORT(kernel) const void *kernel##_handle = (const void *)kernel;
#endif
#define IMPORT(kernel) extern const void *kernel##_handle;

template <class... Arguments>
void launch(const void *kernel, int blocks, int threads, int shared_bytes, Arguments... arguments) {
  void *pointers[] = {&arguments..., nullptr};
  ok(RUNTIME(LaunchKernel)(kernel, blocks, threads, pointers, shared_bytes, nullptr));
}

/* Stands in for the CUDA and HIP runtimes, and prints each call that a program makes to them. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *handles[16];
static int handle_count, count;
static const void *addresses[4096];

/* Addresses differ between programs, so they are printed as the order of their first mention. */
static int id(const void *address) {
  for (int i = 0; i < count; i++)
    if (addresses[i] == address) return i;
  addresses[count] = address;
  return count++;
}

#define RUNTIME(P, LAUNCH)                                                                         \
  void **P##RegisterFatBinary(const uint32_t *record) {                                            \
    const uint32_t *images = *(const uint32_t **)(record + 2);                                     \
    printf(#P " fat binary %x %u %x\n", record[0], record[1], images[0]);                          \
    return &handles[handle_count++];                                                               \
  }                                                                                                \
  void P##RegisterFatBinaryEnd(void **h) { printf(#P " end %d\n", id(h)); }                        \
  void P##UnregisterFatBinary(void **h) { printf(#P " unregister %d\n", id(h)); }                  \
  int P##RegisterFunction(void **h, void *f, char *a, char *b, int limit) {                        \
    return !printf(#P " kernel %d %d %s %d %d\n", id(h), id(f), a, strcmp(a, b), limit);           \
  }                                                                                                \
  void P##RegisterVar(void **h, void *v, char *a, char *b, int e, size_t size, int c, int g) {     \
    printf(#P " variable %d %d %s %d %d %zu %d %d\n", id(h), id(v), a, strcmp(a, b), e, size, c, g); \
  }                                                                                                \
  void P##RegisterManagedVar(void **h, void *p, void *v, char *name, size_t size, int align) {     \
    *(void **)p = v;                                                                               \
    printf(#P " managed %d %d %d %s %zu %d\n", id(h), id(p), *(int *)v, name, size, align);        \
  }                                                                                                \
  void P##RegisterSurface(void **h, void *v, char *a, char *b, int type, int e) {                  \
    printf(#P " surface %d %d %s %d %d %d\n", id(h), id(v), a, strcmp(a, b), type, e);             \
  }                                                                                                \
  void P##RegisterTexture(void **h, void *v, char *a, char *b, int type, int norm, int e) {        \
    printf(#P " texture %d %d %s %d %d %d %d\n", id(h), id(v), a, strcmp(a, b), type, norm, e);    \
  }                                                                                                \
  int P##PushCallConfiguration(void) { return 0; }                                                 \
  int P##PopCallConfiguration(void) { return 0; }                                                  \
  int LAUNCH(const void *f) { return !printf(#P " launch %d\n", id(f)); }

RUNTIME(__cuda, cudaLaunchKernel)
RUNTIME(__hip, hipLaunchKernel)

/* Enough for a program to reach its end. No kernel runs, so its results mean nothing. */
#define MEMORY(P)                                                                                  \
  int P##Malloc(void **p, size_t size) { return !(*p = calloc(1, size)); }                         \
  int P##Memcpy(void *to, const void *from, size_t size) { return !memcpy(to, from, size); }       \
  int P##MemcpyToSymbol(const void *v) { return !printf(#P " write %d\n", id(v)); }                \
  int P##MemcpyFromSymbol(void *to, const void *v, size_t size) {                                  \
    memset(to, 0, size);                                                                           \
    return !printf(#P " read %d\n", id(v));                                                        \
  }                                                                                                \
  int P##GetSymbolAddress(void **p, void *v) { return !printf(#P " address %d\n", id(*p = v)); }   \
  int P##DeviceSynchronize(void) { return 0; }                                                     \
  int P##GetLastError(void) { return 0; }                                                          \
  const char *P##GetErrorName(void) { return "of the recorder"; }

MEMORY(cuda)
MEMORY(hip)

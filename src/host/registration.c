/* Registers a program's device images with their runtime, before any other constructor runs.
 *
 * offlink defines: the model, as OPENMP, CUDA or HIP; IMAGES, the symbol of the record that
 * describes the images; ENTRIES, the section of the offload entries; and, for LLVM 20 and later,
 * LONG_ENTRIES with KIND, the model's number in them.
 */
#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define HIDDEN __attribute__((visibility("hidden")))

extern HIDDEN char IMAGES[];
int atexit(void (*)(void));

#ifdef OPENMP

void __tgt_register_lib(void *);
void __tgt_unregister_lib(void *);

static void offlink_unregister(void) { __tgt_unregister_lib(IMAGES); }

__attribute__((constructor(101))) static void offlink_register(void) {
  __tgt_register_lib(IMAGES);
  /* Not a destructor, which would run after the runtime has shut its plugins down. */
  atexit(offlink_unregister);
}

#else

#ifdef HIP
#define RUNTIME(name) __hip##name
#else
#define RUNTIME(name) __cuda##name
#endif

#ifdef LONG_ENTRIES
struct entry {
  unsigned long reserved;
  unsigned short version, kind;
  int flags;
  void *address;
  const char *name;
  unsigned long size, data;
  void *auxiliary;
};
#else
struct entry {
  void *address;
  const char *name;
  unsigned long size;
  int flags, data;
};
#endif

enum { VARIABLE, MANAGED, SURFACE, TEXTURE };

extern HIDDEN const struct entry JOIN(__start_, ENTRIES)[], JOIN(__stop_, ENTRIES)[];

void **RUNTIME(RegisterFatBinary)(void *);
void RUNTIME(RegisterFatBinaryEnd)(void **);
void RUNTIME(UnregisterFatBinary)(void **);
int RUNTIME(RegisterFunction)(void **, void *, const char *, const char *, int, void *, void *,
                              void *, void *, int *);
void RUNTIME(RegisterVar)(void **, void *, const char *, const char *, int, unsigned long, int, int);
void RUNTIME(RegisterManagedVar)(void **, void *, void *, const char *, unsigned long, int);
void RUNTIME(RegisterSurface)(void **, void *, const char *, const char *, int, int);
void RUNTIME(RegisterTexture)(void **, void *, const char *, const char *, int, int, int);

static void **handle;

static void register_entry(const struct entry *e) {
  int type = e->flags & 7, is_extern = e->flags >> 3 & 1, is_constant = e->flags >> 4 & 1;
  if (e->size == 0)
    RUNTIME(RegisterFunction)(handle, e->address, e->name, e->name, -1, 0, 0, 0, 0, 0);
  else if (type == VARIABLE)
    RUNTIME(RegisterVar)(handle, e->address, e->name, e->name, is_extern, e->size, is_constant, 0);
#ifdef LONG_ENTRIES
  else if (type == MANAGED)
    RUNTIME(RegisterManagedVar)(handle, e->auxiliary, e->address, e->name, e->size, e->data);
#endif
#ifdef HIP
  else if (type == SURFACE)
    RUNTIME(RegisterSurface)(handle, e->address, e->name, e->name, e->data, is_extern);
  else if (type == TEXTURE)
    RUNTIME(RegisterTexture)(handle, e->address, e->name, e->name, e->data, e->flags >> 5 & 1, is_extern);
#endif
}

static void offlink_unregister(void) { RUNTIME(UnregisterFatBinary)(handle); }

__attribute__((constructor(101))) static void offlink_register(void) {
  handle = RUNTIME(RegisterFatBinary)(IMAGES);
  for (const struct entry *e = JOIN(__start_, ENTRIES); e != JOIN(__stop_, ENTRIES); e++)
#ifdef LONG_ENTRIES
    if (e->kind == KIND)
#endif
      register_entry(e);
#ifdef CUDA
  RUNTIME(RegisterFatBinaryEnd)(handle);
#endif
  atexit(offlink_unregister);
}

#endif

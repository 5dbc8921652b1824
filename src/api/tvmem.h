/* Phases, tags and usage, for a program that may run under tvmem. There is nothing to link. Without
 * tvmem's library each function tests one pointer and returns, after one look-up at the first call.
 *
 * Any thread may call them, before or after TVM is loaded, but no signal handler. Names are copied.
 * They are UTF-8, and a NULL or empty one is ignored. */
#ifndef TVMEM_H
#define TVMEM_H

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* In bytes. The first three are TVM's on the CPU, and the peaks are of the whole run so far. */
struct tvmem_usage {
    uint64_t live_bytes, peak_bytes, held_bytes;
    uint64_t rss_bytes, peak_rss_bytes;
};

/* What the library exports as TVMemInterface. Both structs only ever grow at their ends. */
struct tvmem_interface {
    size_t size;
    void (*phase)(const char *name);
    void (*tag_push)(const char *name);
    void (*tag_pop)(void);
    void (*usage)(struct tvmem_usage *usage, size_t size);
};

/* NULL without the library. */
static inline const struct tvmem_interface *tvmem_find_interface(void) {
    static const void *found;
    const void *known = __atomic_load_n(&found, __ATOMIC_RELAXED);
    if (__builtin_expect(!known, 0)) {
        known = dlsym(NULL /* RTLD_DEFAULT */, "TVMemInterface");
        if (!known) {
            dlerror();
            known = &found;
        }
        __atomic_store_n(&found, known, __ATOMIC_RELAXED);
    }
    return known == &found ? NULL : (const struct tvmem_interface *)known;
}

/* Begins a phase of the whole process. A name that was used before continues that phase. */
static inline void tvmem_phase(const char *name) {
    const struct tvmem_interface *library = tvmem_find_interface();
    if (library)
        library->phase(name);
}

/* What this thread allocates has the tag until the matching pop, as has what its kernels allocate
 * on TVM's pool threads. Within "model", the tag "cache" shows as "model/cache". */
static inline void tvmem_tag_push(const char *name) {
    const struct tvmem_interface *library = tvmem_find_interface();
    if (library)
        library->tag_push(name);
}

static inline void tvmem_tag_pop(void) {
    const struct tvmem_interface *library = tvmem_find_interface();
    if (library)
        library->tag_pop();
}

/* `usage` must not be NULL. Returns 1, or without the library 0 and all zeros. */
static inline int tvmem_get_usage(struct tvmem_usage *usage) {
    const struct tvmem_interface *library = tvmem_find_interface();
    memset(usage, 0, sizeof *usage);
    if (library)
        library->usage(usage, sizeof *usage);
    return library != NULL;
}

#ifdef __cplusplus
namespace tvmem {

/* A tag for as long as the object lives. */
class Tag {
  public:
    explicit Tag(const char *name) {
        tvmem_tag_push(name);
    }
    ~Tag() {
        tvmem_tag_pop();
    }
    Tag(const Tag &) = delete;
    Tag &operator=(const Tag &) = delete;
};

} // namespace tvmem
#endif

#endif

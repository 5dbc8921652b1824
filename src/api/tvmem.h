/* Lets a program name its phases, tag its allocations and read its memory usage under tvmem.
 *
 * There is nothing to link. When the program runs without tvmem, these functions do nothing: the
 * first call looks up one symbol, and later calls only test a pointer.
 *
 * Call them from any thread, before or after TVM is loaded, but not from a signal handler. Names
 * are UTF-8 and are copied. A NULL or empty name is ignored. */
#ifndef TVMEM_H
#define TVMEM_H

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Memory usage in bytes. Each peak is the highest value so far, across all phases. */
struct tvmem_usage {
    uint64_t live_bytes;     /* TVM's CPU memory in use */
    uint64_t peak_bytes;     /* the peak of live_bytes */
    uint64_t held_bytes;     /* live_bytes, plus idle memory kept for reuse */
    uint64_t rss_bytes;      /* the process's resident set size */
    uint64_t peak_rss_bytes; /* the peak of rss_bytes */
};

/* Internal: what tvmem's library exports as TVMemInterface. Later versions only add fields at the
 * end of this struct and of tvmem_usage. */
struct tvmem_interface {
    size_t size;
    void (*phase)(const char *name);
    void (*tag_push)(const char *name);
    void (*tag_pop)(void);
    void (*usage)(struct tvmem_usage *usage, size_t size);
};

/* Internal: returns NULL when the program runs without tvmem. */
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

/* Begins a phase for the whole process. Using a name again continues that phase. */
static inline void tvmem_phase(const char *name) {
    const struct tvmem_interface *library = tvmem_find_interface();
    if (library)
        library->phase(name);
}

/* Tags what this thread allocates until the matching tvmem_tag_pop, including what its kernels
 * allocate on TVM's thread pool. Tags nest: "cache" inside "model" shows as "model/cache". */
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

/* Fills in `usage`, which must not be NULL, and returns 1. Without tvmem, it zeroes `usage` and
 * returns 0. */
static inline int tvmem_get_usage(struct tvmem_usage *usage) {
    const struct tvmem_interface *library = tvmem_find_interface();
    memset(usage, 0, sizeof *usage);
    if (library)
        library->usage(usage, sizeof *usage);
    return library != NULL;
}

#ifdef __cplusplus
namespace tvmem {

/* Pushes a tag when it is constructed, and pops it when it is destroyed. */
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

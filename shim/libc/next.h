// The definitions that the interposers hide: libc's, or those of another preloaded malloc.
#pragma once

#include "common/base/base.h"

#include <sys/types.h>

#define INTERPOSER __attribute__((visibility("default")))
#define CALLER __builtin_return_address(0)

struct next {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void (*free)(void *);
    int (*posix_memalign)(void **, size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    void *(*memalign)(size_t, size_t);
    void *(*valloc)(size_t);
    void *(*pvalloc)(size_t);
    int (*malloc_trim)(size_t);
    void *(*mmap)(void *, size_t, int, int, int, off_t);
    void *(*mmap64)(void *, size_t, int, int, int, off_t);
    int (*munmap)(void *, size_t);
    void *(*mremap)(void *, size_t, size_t, int, ...);
    int (*madvise)(void *, size_t, int);
    void (*exit_now)(int) __attribute__((noreturn));
};

extern struct next next_definitions;

// Looks them all up. This is done on demand, since the loader calls malloc before any constructor.
void next_find(void);

static inline const struct next *next(void) {
    if (UNLIKELY(!next_definitions.exit_now))
        next_find();
    return &next_definitions;
}

// The interface to the library's private copy of jemalloc: arenas that know how many bytes they
// hold. Everything but arena_create is thread-safe.
#pragma once

#include "common/base/base.h"
#include "preload/alloc/pages.h"

enum { ARENA_MAX = 16 };

struct arena {
    struct pages pages;
    unsigned index;
    const atomic_size_t *active; // jemalloc's count of the pages that hold any block
};

enum { ARENA_BINS = 32, ARENA_BIN_BLOCKS = 6 };

// Freed small blocks of one size and alignment.
struct arena_bin {
    uint32_t size;
    uint16_t alignment, count;
    void *blocks[ARENA_BIN_BLOCKS];
};

// One thread's cache for one arena. Starts zeroed.
struct arena_local {
    uint32_t cached;   // bytes in the bins
    uint32_t borrowed; // the allowance that it has borrowed beyond CACHE_OWN_BYTES
    struct arena_bin bins[ARENA_BINS];
};

// `arena` must outlive the process. Not to be called from two threads at once.
bool arena_create(struct arena *arena);

// `local` may be NULL, which bypasses the thread cache. Free with the same size and alignment.
void *arena_alloc(struct arena *arena, struct arena_local *local, size_t size, size_t alignment);
void arena_free(struct arena *arena, struct arena_local *local, void *block, size_t size,
                size_t alignment);

// Empties the thread's cache.
void arena_leave(struct arena *arena, struct arena_local *local);

// The bytes of the pages that hold a block, live or in a thread's cache.
static inline size_t arena_active(const struct arena *arena) {
    return atomic_load_explicit(arena->active, memory_order_relaxed) * pages_unit();
}

// Gives its free pages back to the kernel.
void arena_purge(const struct arena *arena);

// These run jemalloc's own fork handlers, which it was kept from registering.
void arena_before_fork(void);
void arena_after_fork(bool child);

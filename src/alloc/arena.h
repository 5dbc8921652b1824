// A jemalloc arena that knows how many bytes it holds. All but arena_create are thread-safe.
#pragma once

#include "alloc/pages.h"

enum { ARENA_MOST = 16 };

struct arena {
    struct pages pages;
    unsigned index;
    _Atomic int64_t used;           // by live and cached blocks, as far as that has been reported
    void (*on_use)(int64_t change); // is told of each change of `used`, and may purge

    // The owner sets this while the arena takes the place of a pool that never shrinks. When the
    // program is quiet it may then keep `most_used`, as that pool would.
    atomic_bool replaces_pool;
    _Atomic int64_t most_used;
};

enum { ARENA_BINS = 32, ARENA_BIN_BLOCKS = 6 };

// Freed small blocks of one size and alignment.
struct arena_bin {
    uint32_t size;
    uint16_t alignment, count;
    void *blocks[ARENA_BIN_BLOCKS];
};

// One thread's side of one arena. Starts zeroed.
struct arena_local {
    int64_t unreported; // change in small bytes used that the idle policy has not been told
    uint32_t cached;    // bytes in the bins
    uint32_t borrowed;  // what they may hold beyond every thread's own share
    struct arena_bin bins[ARENA_BINS];
};

// `arena` must outlive the process. Not to be called from two threads at once.
bool arena_create(struct arena *arena, void (*on_use)(int64_t change));

// `local` may be NULL, which bypasses the thread cache. Free with the same size and alignment.
void *arena_alloc(struct arena *arena, struct arena_local *local, size_t size, size_t alignment);
void arena_free(struct arena *arena, struct arena_local *local, void *block, size_t size,
                size_t alignment);

// Empties the thread's cache.
void arena_leave(struct arena *arena, struct arena_local *local);

// For an allocator that cuts blocks out of these, and reports their use itself.
void *arena_alloc_chunk(struct arena *arena, size_t size);
void arena_free_chunk(struct arena *arena, void *chunk, size_t size);
void arena_count_use(struct arena *arena, struct arena_local *local, int64_t change);

// As heap_trim_block.
void arena_trim_block(void *block, size_t size, size_t alignment);

// Gives its free pages back to the kernel.
void arena_purge(const struct arena *arena);

// TVM's pools keep what they once needed, and a program that pauses expects to find it again. So
// an arena that replaces one, and holds no more than it would, is *excused* from the timer. Returns
// its idle bytes in that case, and otherwise 0.
size_t arena_excused(const struct arena *arena);

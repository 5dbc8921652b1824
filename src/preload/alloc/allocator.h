// The interface of every allocator. Allocators know neither TVM nor the statistics; they return
// NULL on failure and never throw.
//
// A heap is one allocator serving one scope. Each thread that uses a heap has a heap_local for it.
#pragma once

#include "preload/alloc/arena.h"

struct heap_local {
    void *first, *second; // the allocator's own, and NULL at the start
    struct arena_local arena;
};

struct heap {
    const struct allocator *allocator;
    struct arena arena;
    void *shared; // the allocator's own
    // Free bytes within the blocks that the allocator has from the arena, if `trim` can give them
    // back. `dirty` is the part that may be resident.
    atomic_size_t free, dirty;
    atomic_size_t pooled_peak; // what it may go on holding: see preload/alloc/heap.h
    atomic_uint purges;        // for holding more than that
};

struct allocator {
    // `alignment` is a power of two from 8 up. Size 0 gives a block of its own.
    void *(*alloc)(struct heap *, struct heap_local *, size_t size, size_t alignment);

    // Takes the size and alignment that were asked for. False if it does not know the block.
    // For `bump` and `pool`, only the thread that allocated it may call; for the rest, `local`
    // may be NULL.
    bool (*free)(struct heap *, struct heap_local *, void *block, size_t size, size_t alignment);

    // The rest may be NULL.

    // Hands what it has cached for this thread back to the arena.
    void (*reclaim)(struct heap *, struct heap_local *);

    // The thread has ended, and will never free the blocks that it still has.
    void (*abandon)(struct heap *, struct heap_local *);

    // Gives back what it has cached for all threads.
    void (*trim)(struct heap *);
};

extern const struct allocator jemalloc_allocator, bump_allocator, naive_allocator, pool_allocator,
    split_allocator;

// Guards what any heap shares between threads.
void heap_lock(void);
void heap_unlock(void);

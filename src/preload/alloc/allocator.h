// The interface of every allocator. Allocators know neither TVM nor the statistics; they return
// NULL on failure and never throw.
//
// A heap is one allocator serving one scope. Each thread that uses a heap has a heap_local for it.
#pragma once

#include "preload/alloc/arena.h"

struct heap_local {
    void *first, *second; // for the allocator to use; initially NULL
    struct arena_local arena;
};

struct heap {
    const struct allocator *allocator;
    struct arena arena;
    void *shared; // for the allocator to use
    // Free bytes inside the chunks that the allocator has from the arena, counted only if `trim`
    // can give them back. `dirty` is the part of them that may be resident.
    atomic_size_t free, dirty;
    atomic_size_t pooled_peak; // how much the heap may keep: see preload/alloc/heap.h
    atomic_uint purges;        // how often it was purged for holding more than that
};

struct allocator {
    // `alignment` is a power of two from 8 up. Size 0 gives a unique block.
    void *(*alloc)(struct heap *, struct heap_local *, size_t size, size_t alignment);

    // Takes the size and alignment that were asked for. False if it does not know the block. With
    // `bump` and `pool`, only the allocating thread may free. With the others, any thread may, and
    // `local` may be NULL.
    bool (*free)(struct heap *, struct heap_local *, void *block, size_t size, size_t alignment);

    // The rest may be NULL.

    // Returns this thread's cached memory to the arena.
    void (*reclaim)(struct heap *, struct heap_local *);

    // Called when the thread has ended, and so will never free its remaining blocks.
    void (*abandon)(struct heap *, struct heap_local *);

    // Gives back the cached memory that all threads share.
    void (*trim)(struct heap *);
};

extern const struct allocator jemalloc_allocator, bump_allocator, naive_allocator, pool_allocator,
    split_allocator;

// Guards what any heap shares between threads.
void heap_lock(void);
void heap_unlock(void);

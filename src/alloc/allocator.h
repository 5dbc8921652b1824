// The interface of every allocator. Allocators know neither TVM nor the statistics; they return
// NULL on failure and never throw.
//
// A heap is one allocator serving one scope. Each thread that uses a heap has a heap_local for it.
#pragma once

#include "alloc/arena.h"
#include "core/options.h"

struct heap_local {
    void *first, *second; // the allocator's own, and NULL at the start
    struct arena_local arena;
};

struct heap {
    const struct allocator *allocator;
    struct arena arena;
    void *shared; // the allocator's own
};

struct allocator {
    // Only the thread that allocated a block may free it, and `local` is never NULL.
    bool per_thread;

    // `alignment` is a power of two from 8 up. Size 0 gives a block of its own.
    void *(*alloc)(struct heap *, struct heap_local *, size_t size, size_t alignment);

    // Takes the size and alignment that were asked for. False if it does not know the block.
    bool (*free)(struct heap *, struct heap_local *, void *block, size_t size, size_t alignment);

    // Hands what it has cached, for this thread at least, back to the arena. May be NULL.
    void (*reclaim)(struct heap *, struct heap_local *);
};

extern const struct allocator jemalloc_allocator, bump_allocator, naive_allocator, pool_allocator,
    split_allocator;

// `heap` must outlive the process. Not to be called from two threads at once.
bool heap_create(struct heap *heap, enum allocator_kind kind);

// Drops the thread's caches; its live blocks stay valid. `local` may be NULL.
void heap_reclaim(struct heap *heap, struct heap_local *local);

static inline size_t heap_held(const struct heap *heap) {
    return heap->arena.held;
}

void heap_before_fork(void);
void heap_after_fork(bool child);

// For heap_before_fork and heap_after_fork.
void split_lock(void);
void split_unlock(void);

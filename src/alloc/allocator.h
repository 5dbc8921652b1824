// The interface of every allocator. Allocators know neither TVM nor the statistics; they return
// NULL on failure and never throw.
//
// A heap is one allocator serving one scope. Each thread that uses a heap has a heap_local for it.
#pragma once

#include "alloc/arena.h"
#include "base/options.h"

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

    // Gives back what it has cached for all threads. It must not report a change of use.
    void (*trim)(struct heap *);
};

extern const struct allocator jemalloc_allocator, bump_allocator, naive_allocator, pool_allocator,
    split_allocator;

// `heap` must outlive the process. Not to be called from two threads at once.
bool heap_create(struct heap *heap, enum allocator_kind kind);

// False once it may only free: see alloc/room.h.
bool heap_is_open(const struct heap *heap);

// Drops the thread's caches; its live blocks stay valid.
void heap_reclaim(struct heap *heap, struct heap_local *local);
void heap_abandon(struct heap *heap, struct heap_local *local);

// Gives back the memory that lies between the end of a live block and the end of its size class.
void heap_trim_block(const struct heap *heap, void *block, size_t size, size_t alignment);

// Gives the free pages of every heap back to the kernel.
void heap_purge_all(void);

// The same, and the bytes held, but for the idle bytes that arena_excused allows.
void heap_purge_unexcused(void);
size_t heap_held_unexcused(void);

// The pool that it replaces would have let go of its blocks now.
void heap_forget_peak(struct heap *heap);

// Set when there is idle memory for a timer to look after, or when room has become short.
extern atomic_bool heap_wants_upkeep;

static inline size_t heap_held(const struct heap *heap) {
    return heap->arena.held;
}

void heap_before_fork(void);
void heap_after_fork(bool child);

// The rest is for the allocators themselves.

// Guards what any heap shares between threads. Taken before jemalloc's locks.
void heap_lock(void);
void heap_unlock(void);

// The bytes in use have changed. This may purge, so call it without heap_lock.
void heap_report_use(int64_t change);

// Allocates from a heap and frees to it, whichever allocator is behind it, and decides when to
// *purge* it: to return to the kernel its idle pages, those that no live block needs.
//
// A heap keeps idle pages only where TVM's own pool would. Those pools never shrink, so a heap may
// go on holding its peak in use, if it reached that peak with a block that TVM would pool. It gets
// a small slack on top. A heap of plain tensors therefore keeps only the slack.
//
// A cap on idle bytes, if one is set, replaces that rule. It applies to all heaps together.
#pragma once

#include "common/base/options.h"
#include "preload/alloc/allocator.h"

#define HEAP_MMAP_THRESHOLD (128 * KIB) // glibc's default mmap threshold

// `heap` must outlive the process. Not to be called from two threads at once.
bool heap_create(struct heap *heap, enum allocator_kind kind);

static inline bool heap_has_arena(const struct heap *heap) {
    return heap->arena.active != NULL;
}

// False once the heap may only free: see preload/alloc/room.h.
bool heap_is_open(const struct heap *heap);

// These call the allocator's methods. While they run, lock_reentered is true for a signal handler.
//
// `kept` says that TVM would pool the block once it is freed. Any other large block gets a mapping
// of its own, as from glibc, so that the next one finds no old bytes, protection or advice on its
// pages.
void *heap_alloc(struct heap *heap, struct heap_local *local, size_t size, size_t alignment,
                 bool kept);
bool heap_free(struct heap *heap, struct heap_local *local, void *block, size_t size,
               size_t alignment);

// Drops the thread's caches; its live blocks stay valid.
void heap_reclaim(struct heap *heap, struct heap_local *local);
void heap_abandon(struct heap *heap, struct heap_local *local);

// Lets the heap shrink. Call where the pool that it replaces would have released its blocks.
void heap_forget_peak(struct heap *heap);

static inline size_t heap_held(const struct heap *heap) {
    return heap->arena.pages.held + heap->arena.pages.mapped;
}

void heap_set_idle_cap(uint64_t cap);

// `before_purge` is called with none of the library's locks held.
void heap_set_purge_observer(void (*before_purge)(void));

// Purges every heap now.
void heap_purge_all(void);

void heap_before_fork(void);
void heap_after_fork(bool child);

// What the runtime does with a heap, whichever allocator is behind it.
#pragma once

#include "common/base/options.h"
#include "preload/alloc/allocator.h"

// Decides when a heap gives its *idle* bytes back to the kernel: the pages that no live block
// needs.
//
// A heap keeps idle pages only where TVM's own pool would. Those pools never shrink, so a heap may
// go on holding its peak in use, if that peak was reached with a block that TVM would pool. Beyond
// that it has a small slack. A heap of plain tensors therefore keeps the slack alone.
//
// A cap, if one is set, takes the place of that rule. It is on all heaps together.

#define PURGE_NO_CAP UINT64_MAX
#define PURGE_MIN_UNMAPPED (128 * KIB) // glibc's default

void purge_set_cap(uint64_t cap);

// It is called with none of the shim's locks held.
void purge_set_observer(void (*before_purge)(void));

// Call whenever the heap has changed.
void purge_all(void);

// `heap` must outlive the process. Not to be called from two threads at once.
bool heap_create(struct heap *heap, enum allocator_kind kind);

static inline bool heap_has_arena(const struct heap *heap) {
    return heap->arena.active != NULL;
}

// False once it may only free: see preload/alloc/room.h.
bool heap_is_open(const struct heap *heap);

// As the allocator's methods. Meanwhile a signal handler finds the shim busy.
//
// `kept`: TVM would keep the block once it is freed. A large block that is not gets a mapping of
// its own, as from glibc, so the next one has no old bytes, protection or advice on its pages.
void *heap_alloc(struct heap *heap, struct heap_local *local, size_t size, size_t alignment,
                 bool kept);
bool heap_free(struct heap *heap, struct heap_local *local, void *block, size_t size,
               size_t alignment);

// Drops the thread's caches; its live blocks stay valid.
void heap_reclaim(struct heap *heap, struct heap_local *local);
void heap_abandon(struct heap *heap, struct heap_local *local);

// The pool that it replaces would have let go of its blocks now.
void heap_forget_peak(struct heap *heap);

static inline size_t heap_held(const struct heap *heap) {
    return heap->arena.pages.held + heap->arena.pages.mapped;
}

void heap_before_fork(void);
void heap_after_fork(bool child);

// Decides when a heap gives its *idle* bytes back to the kernel: the pages that no live block
// needs.
//
// A heap keeps idle pages only where TVM's own pool would. Those pools never shrink, so a heap may
// go on holding its peak in use, if that peak was reached with a block that TVM would pool. Beyond
// that it has a small slack. A heap of plain tensors therefore keeps the slack alone.
//
// A cap, if one is set, takes the place of that rule. It is on all heaps together.
#pragma once

#include "preload/alloc/allocator.h"

#define PURGE_NO_CAP UINT64_MAX
#define PURGE_LEAST_UNMAPPED (128 * KIB) // glibc's default

// For a heap that has an arena. Not to be called from two threads at once.
void purge_add_heap(struct heap *heap);

void purge_set_cap(uint64_t cap);
// Could a freed block of this size, which TVM would not pool, stay in its heap?
bool purge_may_keep(size_t size);

// It is called with none of the shim's locks held.
void purge_set_observer(void (*before_purge)(void));

// The heap has just given out a block that TVM would pool.
void purge_note_pooled(struct heap *heap);
// Call whenever the heap has changed.
void purge_if_due(struct heap *heap);
void purge_all(void);

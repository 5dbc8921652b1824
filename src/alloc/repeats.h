// Decides when TVM's storage pool serves a program better than the arena alone.
//
// An arena holds little more than its peak in use. A model of fixed shape often cannot be packed
// that tightly, and would then be purged and fault its pages in again in every call. TVM's pool is
// made for such a model. So when the arena keeps being purged although no size is new, freed blocks
// go to that pool, and the program is as large and as fast as on stock TVM. That ends at the first
// new size, or if the pool grows to twice the peak in use.
//
// Any thread may call this. A race can only move a change of state.
#pragma once

#include "alloc/heap.h"

enum { REPEATS_SIZES = 128 };

// Of one pool. Starts zeroed.
struct repeats {
    _Atomic enum { REPEATS_BYPASS, REPEATS_POOL, REPEATS_TOO_MANY } state;
    atomic_uint purges; // the heap's count when a size was last new
    atomic_uint next;
    _Atomic uint32_t sizes[REPEATS_SIZES]; // the latest large ones, in 4 KiB
};

// Call before each allocation. Returns whether the pool must be emptied now.
bool repeats_note(struct repeats *repeats, const struct heap *heap, size_t size);

static inline bool repeats_use_pool(const struct repeats *repeats) {
    return repeats->state == REPEATS_POOL;
}

// The pool has been emptied at the program's request.
void repeats_restart(struct repeats *repeats);

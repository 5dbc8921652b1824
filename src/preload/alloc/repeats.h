// Decides when TVM's storage pool serves a program better than the arena alone.
//
// An arena holds little more than its peak in use, and moves blocks about to manage that. Two kinds
// of model lose by it. One of fixed shape often cannot be packed so tightly, so it is purged and
// faults its pages in again in every call. One that is planned at an upper bound writes only the
// start of each block, and so touches new pages wherever a block moves.
//
// TVM's pool is made for both. So freed blocks go there once the arena has been purged twice with
// no new size in between, or a large block is freed with only its start written. That ends at the
// next new size, or if the pool is overgrown.
//
// From 32 MiB glibc always maps, so stock TVM gives a new size new pages, and programs rely on
// that. Such a block gets a mapping of its own, and the pool keeps it until the next new size.
//
// Any thread may call this. A race can only move a change of state.
#pragma once

#include "common/base/base.h"

#include <stdatomic.h>

enum { REPEATS_SIZES = 128 };

// Of one pool. Starts zeroed.
struct repeats {
    _Atomic enum { REPEATS_BYPASS, REPEATS_POOL, REPEATS_OVERGROWN } state;
    atomic_uint purges;     // the heap's count when a size was last new
    atomic_int checks;      // how many more freed blocks are asked about
    _Atomic uint32_t fresh; // the latest new size if it was that large, or else 0
    atomic_uint next;
    _Atomic uint32_t sizes[REPEATS_SIZES]; // the latest large ones. Sizes here count 4 KiB
};

struct repeats_choice {
    bool must_empty; // the pool, before this allocation
    bool kept;       // as for heap_alloc
};

// Call before each allocation, with the heap's count of purges.
struct repeats_choice repeats_note_alloc(struct repeats *repeats, size_t size, unsigned purges,
                                         bool is_overgrown);
// Call before each free. Returns whether the block goes to the pool, which it never does if the
// pool's allocations are not noted.
bool repeats_note_free(struct repeats *repeats, const void *block, size_t size);

static inline bool repeats_use_pool(const struct repeats *repeats) {
    return repeats->state == REPEATS_POOL;
}

// The pool has been emptied at the program's request.
void repeats_restart(struct repeats *repeats);

// Decides when freed storage should go to TVM's pool instead of back to the arena.
//
// An arena holds little more than its peak in use, and to manage that it reuses memory at varying
// addresses. That hurts two kinds of model. One of fixed shape often cannot be packed so tightly,
// so it is purged and faults its pages in again in every call. One that is planned for an upper
// bound writes only the start of each block, and so touches new pages whenever a block moves.
//
// TVM's pool suits both. So freed blocks go there once the arena has been purged twice with no new
// size in between, or once a large block is freed with only its start written. Pooling stops at the
// next new size, or when the pool holds over twice the peak (it is *overgrown*).
//
// From 32 MiB glibc always uses mmap, so on stock TVM a new size gets zeroed pages, and programs
// rely on that. Such a block gets a mapping of its own, and the pool keeps it until the next new
// size.
//
// Any thread may call these functions. A race can only make a change of state earlier or later.
//
// A size is new if it is 128 KiB or more and not among the last REPEATS_SIZES such sizes. Only
// blocks from 1 MiB are checked for being partly written. All of this needs Allocator::Clear, which
// came with TVM 0.15.
#pragma once

#include "common/base/base.h"

#include <stdatomic.h>

enum { REPEATS_SIZES = 128 };

// The state for one pool. Starts zeroed.
struct repeats {
    _Atomic enum { REPEATS_BYPASS, REPEATS_POOL, REPEATS_OVERGROWN } state;
    atomic_uint purges;     // the heap's count of purges at the last new size
    atomic_int checks;      // how many more freed blocks to check for unwritten pages
    _Atomic uint32_t fresh; // the latest new size if it was 32 MiB or more, or else 0
    atomic_uint next;
    _Atomic uint32_t sizes[REPEATS_SIZES]; // the latest large sizes; these and `fresh` count 4 KiB
};

struct repeats_choice {
    bool must_empty; // empty TVM's pool before this allocation
    bool kept;       // as for heap_alloc
};

// Call before each allocation, with the heap's count of purges.
struct repeats_choice repeats_note_alloc(struct repeats *repeats, size_t size, unsigned purges,
                                         bool is_overgrown);
// Call before each free. Returns whether the block goes to the pool. That is never so unless
// repeats_note_alloc has been called for the pool.
bool repeats_note_free(struct repeats *repeats, const void *block, size_t size);

static inline bool repeats_use_pool(const struct repeats *repeats) {
    return repeats->state == REPEATS_POOL;
}

// Call when the program has had the pool emptied.
void repeats_restart(struct repeats *repeats);

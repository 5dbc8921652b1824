// The order of the shim's locks, checked in builds that have assertions. A thread may take a lock
// only while it holds none that comes at or after it here.
#pragma once

#include "common/base/debug.h"

enum rank {
    RANK_GATE,     // common/os/lock.h
    RANK_LOADER,   // the dynamic loader's own
    RANK_LOCK,     // common/os/lock.h
    RANK_HEAP,     // heap_lock
    RANK_JEMALLOC, // jemalloc's own
    RANK_PAGES,    // pages_lock
};

extern THREAD_LOCAL unsigned ranks_held; // a bit for each

// Call before taking the lock, so that a wrong order fails instead of hanging.
static inline void rank_take(enum rank rank) {
    DEBUG_ASSERT(ranks_held >> rank == 0);
    if (DEBUG_CHECKS)
        ranks_held |= 1U << rank;
}

#define ASSERT_HELD(rank) DEBUG_ASSERT(ranks_held & 1U << (rank))

// For a function that takes this lock only on rare paths, which a test might miss.
#define ASSERT_MAY_TAKE(rank) DEBUG_ASSERT(ranks_held >> (rank) == 0)

static inline void rank_drop(enum rank rank) {
    ASSERT_HELD(rank);
    if (DEBUG_CHECKS)
        ranks_held &= ~(1U << rank);
}

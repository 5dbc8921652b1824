// The shim's one lock, and the gate that keeps fork out of the dynamic loader.
//
// common/os/lock.h has their order. Code under the lock never calls TVM, the program's malloc or
// the loader.
#pragma once

#include "common/base/debug.h"

// The order of the shim's locks, checked in builds that have assertions. A thread may take a lock
// only while it holds none that comes at or after it here.

enum rank {
    RANK_FORK_BARRIER, // common/os/lock.h
    RANK_LOADER,       // the dynamic loader's own
    RANK_LOCK,         // common/os/lock.h
    RANK_HEAP,         // heap_lock
    RANK_JEMALLOC,     // jemalloc's own
    RANK_PAGES,        // pages_lock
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

// Guards the ledger, the block table, the scopes, the retired threads, the list of loaded images,
// changes to the memos, and libunwind.
void lock_take(void);
void lock_drop(void);

// From now on lock_take calls this once it has the lock.
void lock_set_check(void (*check)(void));

// Opens a function that needs the lock, or one that may take it.
#define ASSERT_LOCKED() ASSERT_HELD(RANK_LOCK)
#define ASSERT_UNLOCKED() ASSERT_MAY_TAKE(RANK_LOCK)

// Marks work under an allocator's own locks, for lock_reentered.
extern THREAD_LOCAL unsigned lock_busy;

// True in a signal handler that interrupted the shim. Such a handler often calls exit(), whose
// destructors free tensors: the shim must then step aside rather than wait for itself.
static inline bool lock_reentered(void) {
    return lock_busy != 0;
}

// Any number of threads may be inside the gate, and may enter it again. A fork waits for them, so
// that its child does not inherit a loader lock that the shim took.
void fork_barrier_enter(void);
void fork_barrier_leave(void);
bool fork_barrier_is_entered(void);

// For code that runs inside the program's own locks, such as stdio's. A fork takes those after the
// shim's, so such code must not wait for one. False during a fork, and inside the gate or the shim.
bool fork_barrier_try_enter(void);

#define ASSERT_FORKS_BARRED() DEBUG_ASSERT(fork_barrier_is_entered())

void lock_before_fork(void);
void lock_after_fork(bool child);

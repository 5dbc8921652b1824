// The library's main lock, the barrier that keeps a fork from happening while the library is in the
// dynamic loader, and the order of all locks.
#pragma once

#include "common/base/debug.h"

// The lock order, which builds with assertions check. A thread may take a lock only if every lock
// that it holds comes earlier in this list.

enum rank {
    RANK_FORK_BARRIER, // fork_barrier_enter
    RANK_LOADER,       // the dynamic loader's own
    RANK_LOCK,         // lock_take
    RANK_HEAP,         // heap_lock
    RANK_JEMALLOC,     // jemalloc's own
    RANK_PAGES,        // pages_lock
};

extern THREAD_LOCAL unsigned ranks_held; // a bit for each rank that this thread holds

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
// changes to the memos, and libunwind. Code under it never calls TVM, the program's malloc or
// the loader.
void lock_take(void);
void lock_drop(void);

// From now on lock_take calls this once it has the lock.
void lock_set_check(void (*check)(void));

// Put the first at the top of a function that needs the lock, and the second in one that may take
// it.
#define ASSERT_LOCKED() ASSERT_HELD(RANK_LOCK)
#define ASSERT_UNLOCKED() ASSERT_MAY_TAKE(RANK_LOCK)

// Nonzero while this thread takes or holds the lock. Code that runs under an allocator's own locks
// increments it too, so that lock_reentered covers those.
extern THREAD_LOCAL unsigned lock_busy;

// True in a signal handler that interrupted the library. Such a handler often calls exit(), whose
// destructors free tensors. The library must then skip its own work, or it would deadlock.
static inline bool lock_reentered(void) {
    return lock_busy != 0;
}

// Any number of threads may be inside the fork barrier, and calls may nest. A fork waits for them
// to leave, so that its child does not inherit a loader lock that the library took.
void fork_barrier_enter(void);
void fork_barrier_leave(void);
bool fork_barrier_is_entered(void);

// For code that runs under the program's own locks, such as stdio's. A fork takes those after the
// library's, so such code must not wait for a fork to end. Returns false during a fork, and if this
// thread is already inside the barrier or lock_reentered holds.
bool fork_barrier_try_enter(void);

#define ASSERT_FORKS_BARRED() DEBUG_ASSERT(fork_barrier_is_entered())

void lock_before_fork(void);
void lock_after_fork(bool child);

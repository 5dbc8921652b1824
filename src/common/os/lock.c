// The lock is a futex, which is cheaper than a pthread mutex because it can be inlined. The fork
// barrier is a count of the threads inside it.
#include "common/os/lock.h"

#include "common/os/machine.h"
#include "common/os/os.h"

#include <stdatomic.h>
#include <sys/single_threaded.h>

// A thread inside the barrier may be waiting for something that the forking thread holds, such as
// malloc's lock. So a fork waits no longer than this.
#define FORK_PATIENCE_NS (200 * NS_PER_MS)

enum { OPEN, TAKEN, CONTENDED };
enum { SPINS = 100, MAX_YIELDS = 100 };

static atomic_int state;
static atomic_uint inside, forks_waiting;
static void (*check)(void);
static THREAD_LOCAL unsigned depth;
THREAD_LOCAL unsigned lock_busy;
THREAD_LOCAL unsigned ranks_held;

static bool try_take(void) {
    int expected = OPEN;
    return atomic_compare_exchange_strong(&state, &expected, TAKEN);
}

NOINLINE static void take_slowly(void) {
    for (int i = 0; i < SPINS; i++) {
        machine_spin();
        if (state == OPEN && try_take())
            return;
    }
    while (atomic_exchange(&state, CONTENDED) != OPEN)
        os_wait(&state, CONTENDED, 0);
}

// No thread is ever started under the lock, so a process that has just one can skip it.
void lock_take(void) {
    lock_busy++;
    atomic_signal_fence(memory_order_seq_cst);
    rank_take(RANK_LOCK);
    if (!__libc_single_threaded && UNLIKELY(!try_take()))
        take_slowly();
    if (LIKELY(check))
        check();
}

void lock_set_check(void (*new_check)(void)) {
    check = new_check;
}

void lock_drop(void) {
    if (atomic_load_explicit(&state, memory_order_relaxed) != OPEN &&
        UNLIKELY(atomic_exchange(&state, OPEN) == CONTENDED))
        os_wake(&state);
    rank_drop(RANK_LOCK);
    atomic_signal_fence(memory_order_seq_cst);
    lock_busy--;
}

void fork_barrier_enter(void) {
    if (depth++)
        return;
    atomic_signal_fence(memory_order_seq_cst);
    rank_take(RANK_FORK_BARRIER);
    for (inside++; UNLIKELY(forks_waiting); inside++) {
        inside--;
        os_pause();
    }
}

bool fork_barrier_try_enter(void) {
    if (depth || lock_reentered())
        return false;
    depth++;
    inside++;
    if (LIKELY(!forks_waiting)) {
        rank_take(RANK_FORK_BARRIER);
        return true;
    }
    inside--;
    depth--;
    return false;
}

void fork_barrier_leave(void) {
    DEBUG_ASSERT(depth > 0);
    if (depth == 1) {
        inside--;
        rank_drop(RANK_FORK_BARRIER);
    }
    atomic_signal_fence(memory_order_seq_cst);
    depth--; // last, since a signal handler that finds it 0 enters the barrier itself
}

bool fork_barrier_is_entered(void) {
    return depth > 0;
}

void lock_before_fork(void) {
    forks_waiting++;
    unsigned own = depth++ ? 1 : 0; // the forking thread may enter freely during the fork
    for (uint64_t start = os_now(); inside > own && os_now() - start < FORK_PATIENCE_NS;)
        os_pause();
    lock_take();
    // Let threads that wait only for the lock go first. They may hold something that the fork
    // needs.
    for (int i = 0; i < MAX_YIELDS && inside > own && state == CONTENDED; i++) {
        lock_drop();
        os_pause();
        lock_take();
    }
}

void lock_after_fork(bool child) {
    lock_drop();
    depth--;
    if (child) {
        inside = depth ? 1 : 0;
        forks_waiting = 0;
    } else {
        forks_waiting--;
    }
}

// The lock is a plain mutex. The gate is a count of the threads inside it.
#include "core/lock.h"

#include "core/os.h"

#include <pthread.h>
#include <stdatomic.h>

// A thread in the gate may be waiting for something that the forking thread holds, such as malloc.
// Past this time the fork goes ahead, and the child finds out what is stuck (see stats/unwind.c).
#define FORK_PATIENCE_NS (200 * NS_PER_MS)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint inside, forks_waiting;
static THREAD_LOCAL unsigned depth;
THREAD_LOCAL unsigned lock_busy;

void lock_take(void) {
    lock_busy++;
    pthread_mutex_lock(&mutex);
}

void lock_drop(void) {
    pthread_mutex_unlock(&mutex);
    lock_busy--;
}

void gate_enter(void) {
    if (depth++)
        return;
    for (inside++; UNLIKELY(forks_waiting); inside++) {
        inside--;
        os_pause();
    }
}

void gate_leave(void) {
    if (!--depth)
        inside--;
}

void lock_before_fork(void) {
    forks_waiting++;
    unsigned own = depth++ ? 1 : 0; // and the forking thread passes freely until the fork is over
    for (uint64_t start = os_now(); inside > own && os_now() - start < FORK_PATIENCE_NS;)
        os_pause();
    lock_take();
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

// It looks at the idle policy once per window, and ends after one purge.
#include "runtime/sweeper.h"

#include "alloc/idle.h"
#include "alloc/purge.h"
#include "os/lock.h"
#include "os/os.h"
#include "os/spare_stack.h"
#include "runtime/blocks.h"
#include "runtime/promotion.h"
#include "runtime/rss/lookout.h"
#include "runtime/scopes.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#define STACK_BYTES (256 * KIB)

// The locks make a fork safe whether or not the thread is gone, so this wait can have a limit.
#define PATIENCE_NS NS_PER_SECOND

enum { BLOCKS_PER_TURN = 4096 };

static atomic_bool running, main_has_ended;
static atomic_int holds;      // calls of sweeper_hold_off that are in force
static _Atomic pid_t last_id; // of a thread that the kernel may still list

static void trim_block(struct block *block) {
    struct backing *backing = &block->backing;
    if (backing->routed && !backing->trimmed)
        heap_trim_block(scopes_at(backing->scope)->heap, block->pointer, backing->size,
                        (size_t)1 << backing->alignment_log);
    backing->trimmed = true;
}

static void sweep(void) {
    purge_unexcused();
    for (size_t from = 0, more = true; more; from += BLOCKS_PER_TURN) {
        lock_take();
        more = blocks_visit(from, BLOCKS_PER_TURN, trim_block);
        scopes_update_held();
        lock_drop();
    }
}

static void wait_until_unneeded(void) {
    purge_begin_window();
    while (!holds) {
        uint64_t end = os_now() + IDLE_WINDOW_NS;
        promotion_run(&holds, end);
        os_wait(&holds, 0, max_u64(excess(end, os_now()), 1)); // 0 would mean for ever
        if (purge_was_unneeded())
            return;
        purge_begin_window();
    }
}

static void *run(void *unused) {
    prctl(PR_SET_NAME, "tvmem-sweeper");
    last_id = gettid();
    lookout_keep_from_files();
    do {
        if (purge_worth_sweeping()) {
            wait_until_unneeded();
            sweep();
        }
        promotion_run(&holds, os_now() + IDLE_WINDOW_NS / 8); // memory may become idle meanwhile
        running = false;
    } while ((purge_worth_sweeping() || promotion_is_pending()) && !holds &&
             !atomic_exchange(&running, true));
    return NULL;
}

// On the spare stack all signals are blocked, and the thread inherits that.
static void create(void *started) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    // The program's thread-local data comes out of the stack, and may not fit.
    int error = EINVAL;
    size_t least = STACK_BYTES;
    if (main_has_ended) // this thread may be the last, and so run the program's exit handlers
        pthread_attr_getstacksize(&attributes, &least);
    for (size_t size = least; error == EINVAL && size < GIB; size *= 4) {
        pthread_attr_setstacksize(&attributes, size);
        error = pthread_create(&thread, &attributes, run, NULL);
    }
    pthread_attr_destroy(&attributes);
    *(bool *)started = !error;
}

bool sweeper_start(void) {
    ASSERT_UNLOCKED();
    bool started = true;
    if (holds)
        return false;
    if (!running && !atomic_exchange(&running, true))
        spare_stack_run(create, &started);
    if (!started)
        running = false;
    return started;
}

// Python counts the process's threads when it forks, so the kernel must have let go of it too.
void sweeper_hold_off(void) {
    int saved = errno;
    holds++;
    if (running)
        os_wake(&holds);
    for (uint64_t start = os_now(); (running || (last_id && tgkill(getpid(), last_id, 0) == 0)) &&
                                    os_now() - start < PATIENCE_NS;)
        os_pause();
    last_id = 0;
    errno = saved;
}

void sweeper_allow(void) {
    holds--;
}

static void note_end_of_main(void *unused) {
    main_has_ended = true;
    sweeper_hold_off();
    sweeper_allow();
}

void sweeper_prepare(void) {
    pthread_key_t key;
    if (pthread_key_create(&key, note_end_of_main) == 0)
        pthread_setspecific(key, &main_has_ended);
}

void sweeper_after_fork_in_child(void) {
    holds = 0;
    running = false;
}

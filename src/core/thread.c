// The life of a thread's state, and of its record in the ledger.
#include "core/thread.h"

#include "core/lock.h"
#include "core/os.h"
#include "core/scratch.h"
#include "ledger/writer.h"
#include "stats/timeline.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

// Sites are kept per thread. Past this many threads, a new one takes over the record of one that
// has ended, so that short-lived threads do not fill the site table.
enum { DISTINCT_THREADS = 64, MOST_RETIRED = 1024 };

THREAD_LOCAL struct thread *thread_current;

static pthread_key_t exit_key;
static atomic_bool started;
static uint32_t last_id, record_count, retired_count;
static ledger_ref retired[MOST_RETIRED];

static struct ledger_thread *record_of(const struct thread *thread) {
    return ledger_body(ledger, thread->record);
}

static void give_record(struct thread *thread) {
    if (record_count >= DISTINCT_THREADS && retired_count) {
        thread->record = retired[--retired_count];
        record_of(thread)->later_threads++;
    } else {
        struct ledger_thread record = {.id = (uint32_t)gettid()};
        prctl(PR_GET_NAME, record.name);
        thread->record = ledger_append(RECORD_THREAD, &record, sizeof record, sizeof record);
        record_count++;
    }
    thread->kernels_folded = thread->record ? record_of(thread)->kernels : 0;
}

static void thread_exit(void *state) {
    struct thread *thread = state;
    labels_resolve(thread, 0, NULL, NULL);
    thread_reclaim(thread);
    thread_check_in(thread);
    if (thread->scratch.depth || thread->scratch.in_table) {
        // A later destructor may still free its workspace. If none does, the state stays, as the
        // workspace itself would under TVM.
        if (!thread->exit_delayed)
            pthread_setspecific(exit_key, thread);
        thread->exit_delayed = true;
        return;
    }
    lock_take();
    if (thread->record && retired_count < MOST_RETIRED)
        retired[retired_count++] = thread->record;
    lock_drop();
    thread_current = NULL;
    os_unmap(thread, sizeof *thread);
}

void thread_start(void) {
    started = pthread_key_create(&exit_key, thread_exit) == 0;
}

NOINLINE struct thread *thread_create(void) {
    struct thread *thread = started && !lock_reentered() ? os_map(sizeof *thread) : NULL;
    if (!thread)
        return NULL;
    lock_take();
    thread->id = ++last_id;
    give_record(thread);
    lock_drop();
    pthread_setspecific(exit_key, thread);
    thread_current = thread;
    return thread;
}

void thread_count_kernel(struct thread *thread) {
    if (thread->record)
        record_of(thread)->kernels++;
}

void thread_settle(struct thread *thread) {
    scopes_update_held();
    if (!thread)
        return;
    if (thread->record) {
        ledger->kernels += record_of(thread)->kernels - thread->kernels_folded;
        thread->kernels_folded = record_of(thread)->kernels;
    }
    if (thread->scratch.listed_count)
        scratch_charge(thread, false);
}

NOINLINE void thread_check_in(struct thread *thread) {
    lock_take();
    thread_settle(thread);
    timeline_update();
    lock_drop();
}

void thread_reclaim(struct thread *thread) {
    for (unsigned i = 0, count = scopes_count(); i < count; i++) {
        struct scope *scope = scopes_at(i);
        if (scope->heap)
            heap_reclaim(scope->heap, thread ? &thread->locals[scope->heap_index] : NULL);
    }
}

void thread_after_fork_in_child(void) {
    struct thread *thread = thread_current;
    record_count = retired_count = 0;
    if (!thread)
        return;
    give_record(thread);
    thread->labels.count = 0;
    scratch_forget_callers(thread);
}

// The life of a thread's state, and of its record in the ledger.
#include "preload/state/thread.h"

#include "common/os/lock.h"
#include "common/os/os.h"
#include "preload/stats/events.h"
#include "preload/stats/stats.h"
#include "preload/unwind/python_thread.h"

#include <pthread.h>

THREAD_LOCAL struct thread *thread_current;
THREAD_LOCAL uint32_t thread_tag;

static pthread_key_t exit_key;
static bool has_key;
static atomic_bool started;
static uint32_t last_id;

// Cached, because a later record may be made where Python's state cannot be read, as in a fork.
static THREAD_LOCAL struct python_thread_name python_name;

static void give_record(struct thread *thread) {
    thread->record = stats_add_thread();
    if (python_name.length)
        stats_name_thread(thread->record, python_name.text, python_name.length);
    thread->pending_kernels = 0;
}

static void each_heap(struct thread *thread, void (*visit)(struct heap *, struct heap_local *)) {
    lock_busy++;
    for (unsigned i = 0, count = scopes_count(); i < count; i++) {
        struct scope *scope = scopes_at(i);
        if (scope->heap)
            visit(scope->heap, &thread->locals[scope->heap_index]);
    }
    lock_busy--;
}

void thread_prepare(void (*on_exit)(void *thread)) {
    has_key = pthread_key_create(&exit_key, on_exit) == 0;
}

void thread_delay_exit(struct thread *thread) {
    thread->exit_delayed = true;
    pthread_setspecific(exit_key, thread);
}

void thread_destroy(struct thread *thread) {
    DEBUG_ASSERT(thread == thread_current);
    each_heap(thread, heap_abandon);
    lock_take();
    stats_end_thread(thread->record);
    lock_drop();
    thread_current = NULL;
    callers_reset(&thread->callers);
    os_unmap(thread, sizeof *thread);
}

void thread_start(void) {
    started = has_key;
}

NOINLINE struct thread *thread_create(void) {
    struct thread *thread = started && !lock_reentered() ? os_map(sizeof *thread) : NULL;
    if (!thread)
        return NULL;
    callers_reset(&thread->callers);
    thread->context.key.tag = thread_tag;
    python_thread_name(&python_name);
    lock_take();
    thread->id = ++last_id;
    give_record(thread);
    lock_drop();
    pthread_setspecific(exit_key, thread);
    thread_current = thread;
    return thread;
}

void thread_ensure_record(struct thread *thread) {
    ASSERT_UNLOCKED();
    if (LIKELY(thread->record))
        return;
    lock_take();
    give_record(thread);
    lock_drop();
}

void thread_count_kernel(struct thread *thread) {
    event_kernel(thread->record);
    thread->pending_kernels += thread->record != 0;
}

static void flush_own(struct thread *thread) {
    event_kernels_done(thread->pending_kernels);
    thread->pending_kernels = 0;
    last_uses_flush(&thread->last_uses);
    if (thread->charge.count || thread->small.depth)
        charge_renew(&thread->charge, &thread->small);
}

void thread_flush(struct thread *thread) {
    scopes_update_held();
    if (thread)
        flush_own(thread);
    if (UNLIKELY(event_marks_due()))
        event_marks();
}

NOINLINE void thread_check_in(struct thread *thread) {
    lock_take();
    thread_flush(thread);
    event_tick();
    lock_drop();
}

void thread_reclaim(struct thread *thread) {
    if (thread)
        each_heap(thread, heap_reclaim);
}

void thread_after_fork_in_child(ptrdiff_t moved) {
    struct thread *thread = thread_current;
    if (!thread)
        return;
    give_record(thread);
    thread->labels.count = 0;
    thread->last_site = NULL;
    charge_rebase(&thread->charge, &thread->small, moved);
    callers_reset(&thread->callers);
}

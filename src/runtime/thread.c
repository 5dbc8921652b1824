// The life of a thread's state, and of its record in the ledger.
#include "runtime/thread.h"

#include "base/log.h"
#include "os/lock.h"
#include "os/os.h"
#include "runtime/scratch.h"
#include "runtime/upkeep.h"
#include "stats/events.h"
#include "stats/stats.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

THREAD_LOCAL struct thread *thread_current;

static pthread_key_t exit_key;
static bool has_key;
static atomic_bool started;
static uint32_t last_id;

static void give_record(struct thread *thread) {
    thread->record = stats_add_thread();
    thread->unsettled_kernels = 0;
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

static void retire_record(const struct thread *thread) {
    lock_take();
    stats_end_thread(thread->record);
    lock_drop();
}

static void thread_exit(void *state) {
    struct thread *thread = state;
    if (lock_reentered())
        return;
    labels_resolve(thread, 0, NULL, NULL);
    thread_reclaim(thread);
    thread_check_in(thread);
    if (thread->took_workspace)
        scopes_forget_peaks(ROLE_WORKSPACE);
    upkeep_after_heap_use();
    // A later destructor may still free its workspace. If none does, that stays, as under TVM.
    if ((thread->scratch.depth || thread->scratch.in_table) && !thread->exit_delayed) {
        thread->exit_delayed = true;
        pthread_setspecific(exit_key, thread);
        return;
    }
    each_heap(thread, heap_abandon);
    retire_record(thread);
    thread_current = NULL;
    callers_reset(&thread->callers);
    os_unmap(thread, sizeof *thread);
}

void thread_prepare(void) {
    has_key = pthread_key_create(&exit_key, thread_exit) == 0;
}

void thread_start(void) {
    started = has_key;
}

NOINLINE struct thread *thread_create(void) {
    struct thread *thread = started && !lock_reentered() ? os_map(sizeof *thread) : NULL;
    if (!thread)
        return NULL;
    callers_reset(&thread->callers);
    lock_take();
    thread->id = ++last_id;
    give_record(thread);
    lock_drop();
    pthread_setspecific(exit_key, thread);
    thread_current = thread;
    return thread;
}

void thread_ensure_record(struct thread *thread) {
    if (LIKELY(thread->record))
        return;
    lock_take();
    give_record(thread);
    lock_drop();
}

ledger_ref thread_python_stack(const struct thread *thread) {
    const struct launcher *launcher = &thread->context.launcher;
    if (launcher->needed)
        atomic_store_explicit(launcher->needed, true, memory_order_relaxed);
    ledger_ref own = stack_python();
    return own ? own : launcher->python_stack;
}

void *thread_alloc(struct thread *thread, const struct scope *scope, size_t size,
                   size_t alignment) {
    struct heap *heap = scope->heap;
    if (UNLIKELY(!heap || !heap_is_open(heap)))
        return NULL;
    thread->took_workspace |= scope->role == ROLE_WORKSPACE;
    return heap_alloc(heap, &thread->locals[scope->heap_index], size, alignment);
}

void thread_free(struct thread *thread, void *pointer, struct backing backing) {
    const struct scope *scope = scopes_at(backing.scope);
    bool known = heap_free(scope->heap, thread ? &thread->locals[scope->heap_index] : NULL, pointer,
                           backing.size, (size_t)1 << backing.alignment_log);
    if (UNLIKELY(!known))
        log_warn("a block was freed that its allocator does not know; it stays held");
    upkeep_after_heap_use();
}

void thread_count_kernel(struct thread *thread) {
    event_kernel(thread->record);
    thread->unsettled_kernels += thread->record != 0;
}

void thread_settle(struct thread *thread) {
    scopes_update_held();
    if (!thread)
        return;
    event_kernels_done(thread->unsettled_kernels);
    thread->unsettled_kernels = 0;
    if (thread->scratch.charge_count || thread->scratch.depth)
        scratch_charge(thread);
}

NOINLINE void thread_check_in(struct thread *thread) {
    lock_take();
    thread_settle(thread);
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
    scratch_rebase(&thread->scratch, moved);
    callers_reset(&thread->callers);
}

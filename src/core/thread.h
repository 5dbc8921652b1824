// What the shim keeps for each thread that uses TVM. Only that thread touches it.
#pragma once

#include "core/labels.h"
#include "core/scratch_state.h"
#include "stats/stack.h"

// What a thread is running. A pool thread borrows the context of the thread that launched it.
struct context {
    ledger_ref op;
    ledger_ref launcher_stack;
    struct python_thread launcher_python;
};

struct thread {
    struct context context;
    struct request *request; // the outermost open one
    uint32_t id;             // never reused
    ledger_ref record;       // 0 if the ledger had no room
    bool exit_delayed;
    uint64_t kernels_folded;
    struct ledger_site *last_site;
    struct scratch scratch;
    struct heap_local locals[SCOPES_MOST_HEAPS];
    struct labels labels;
    struct stack_cache stacks;
};

extern THREAD_LOCAL struct thread *thread_current;

void thread_start(void);

// Makes the calling thread's state. NULL if nothing is recorded or there is no memory for it.
struct thread *thread_create(void);

static inline struct thread *thread_get(void) {
    return LIKELY(thread_current) ? thread_current : thread_create();
}

// Whose Python frames explain what this thread is doing.
static inline struct python_thread thread_python(const struct thread *thread) {
    return thread->context.launcher_python.state ? thread->context.launcher_python
                                                 : python_current();
}

// Counts a kernel call. Needs no lock.
void thread_count_kernel(struct thread *thread);

// Brings the ledger up to date with what the thread (which may be NULL) has done without the
// lock. The caller holds the lock.
void thread_settle(struct thread *thread);

// Takes the lock, settles, and moves the timeline on.
void thread_check_in(struct thread *thread);

// Drops the thread's caches in every heap. `thread` may be NULL.
void thread_reclaim(struct thread *thread);

// Gives the surviving thread a new identity. The caller holds the lock.
void thread_after_fork_in_child(void);

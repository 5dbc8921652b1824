// What the shim keeps for each thread that uses TVM. Only that thread touches it.
#pragma once

#include "capture/stack.h"
#include "runtime/callers.h"
#include "runtime/labels.h"
#include "runtime/scopes.h"
#include "runtime/scratch_state.h"

// A page costs memory only once it is written, so each long array is filled from its start.
struct thread {
    struct context context;
    struct request *request; // the outermost open one
    uint32_t id;             // never reused
    ledger_ref record;       // 0 if the ledger had no room
    bool exit_delayed, took_workspace;
    uint64_t unsettled_kernels; // calls that the work clock has not seen
    struct ledger_site *last_site;
    struct scratch scratch;
    struct callers callers;
    struct kernels kernels;
    struct stack_cache stacks;
    struct labels labels;
    struct heap_local locals[SCOPES_MOST_HEAPS];
};

extern THREAD_LOCAL struct thread *thread_current;

// Call early, while the first 32 thread-specific keys are free: setting a later one calls malloc.
void thread_prepare(void);
void thread_start(void);

// Makes the calling thread's state. NULL if nothing is recorded or there is no memory for it.
struct thread *thread_create(void);

static inline struct thread *thread_get(void) {
    return LIKELY(thread_current) ? thread_current : thread_create();
}

// Gives the thread a record if the ledger had no room for one before. Call without the lock.
void thread_ensure_record(struct thread *thread);

// The Python stack that explains what this thread is doing: its own, or else its launcher's.
ledger_ref thread_python_stack(const struct thread *thread);

// Memory from the scope's heap; NULL if there is none or TVM must allocate. Call without the lock.
void *thread_alloc(struct thread *thread, const struct scope *scope, size_t size, size_t alignment);

// `thread` may be NULL. Call without the lock.
void thread_free(struct thread *thread, void *pointer, struct backing backing);

// Counts a kernel call. Needs no lock.
void thread_count_kernel(struct thread *thread);

// Brings the ledger up to date with what the thread (which may be NULL) has done without the
// lock. The caller holds the lock.
void thread_settle(struct thread *thread);

// Takes the lock, settles, and moves the timeline on.
void thread_check_in(struct thread *thread);

// Drops the thread's caches in every heap. `thread` may be NULL.
void thread_reclaim(struct thread *thread);

// Gives the surviving thread a new identity. The ledger has moved by `moved` bytes, which is seldom
// anything but 0. The caller holds the lock.
void thread_after_fork_in_child(ptrdiff_t moved);

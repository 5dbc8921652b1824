// What the shim keeps for each thread that uses TVM.
#pragma once

#include "preload/state/callers.h"
#include "preload/state/charge.h"
#include "preload/state/kernel_state.h"
#include "preload/state/labels.h"
#include "preload/state/last_uses.h"
#include "preload/state/scopes.h"
#include "preload/unwind/stack.h"

// A page costs memory only once it is written, so each long array is filled from its start.
struct thread {
    struct context context;
    struct request *request; // the latest that is open
    uint32_t id;             // never reused
    ledger_ref record;       // 0 if the ledger had no room
    ledger_ref last_op;      // the kernel that it entered last
    bool request_is_on_cpu;
    bool exit_delayed, took_workspace;
    unsigned workspace_in_table; // tvmem's workspace blocks that are not on the scratch stack
    uint64_t unsettled_kernels;  // calls that the work clock has not seen
    struct ledger_site *last_site;
    struct {
        unsigned depth;             // of the VMs' functions that it is in
        uint32_t identity, entries; // of the outermost, and how many such it has entered
        bool ran_kernel;
        uint64_t last_use;
    } vm;
    struct small_stack small;
    struct charge charge;
    struct callers callers;
    struct kernels kernels;
    struct stack_cache stacks;
    struct labels labels;
    struct last_uses last_uses;
    struct heap_local locals[SCOPES_MAX_HEAPS];
};

extern THREAD_LOCAL struct thread *thread_current;

// The innermost that the thread has opened, which it may do before it has any other state.
extern THREAD_LOCAL uint32_t thread_tag;

static inline uint32_t thread_tag_in_force(void) {
    return thread_current ? thread_current->context.key.tag : thread_tag;
}

// `on_exit` gets a thread's state as the thread ends, and must call one of the next two.
// Call early, while the first 32 thread-specific keys are free: setting a later one calls malloc.
void thread_prepare(void (*on_exit)(void *thread));
void thread_destroy(struct thread *thread);

// `on_exit` is called again, after the program's other thread-specific destructors.
void thread_delay_exit(struct thread *thread);

// Until this is called, thread_create makes nothing.
void thread_start(void);

// Makes the calling thread's state. NULL if nothing is recorded or there is no memory for it.
struct thread *thread_create(void);

static inline struct thread *thread_get(void) {
    return LIKELY(thread_current) ? thread_current : thread_create();
}

// Gives the thread a record if the ledger had no room for one before.
void thread_ensure_record(struct thread *thread);

// Counts a kernel call. Needs no lock.
void thread_count_kernel(struct thread *thread);

// To *settle* is to tell the statistics what has happened without the lock: the thread's kernel
// calls, their tensors, its small workspace, and what the heaps hold. Then the phase of any
// `tvmem mark` begins. `thread` may be NULL.
void thread_flush(struct thread *thread);

// Takes the lock, settles, and moves the timeline on.
void thread_check_in(struct thread *thread);

// Drops the thread's caches in every heap. `thread` may be NULL.
void thread_reclaim(struct thread *thread);

// Gives the surviving thread a new identity. The ledger has moved by `moved` bytes, which is seldom
// anything but 0.
void thread_after_fork_in_child(ptrdiff_t moved);

// Tracks which kernel a thread is running, and lends that to the pool threads that it launches.
#pragma once

#include "core/thread.h"

// Restores the thread's earlier context, also when an exception passes.
struct kernel_frame {
    struct thread *thread;
    struct context outer;
};
void kernel_leave(const struct kernel_frame *frame);
#define KERNEL_FRAME(name) struct kernel_frame name CLEANUP(kernel_leave) __attribute__((unused))

// Stores an operator's name; 0 if there is no room.
ledger_ref kernel_name(const char *name);

// `describe` and `arguments` are as for labels_resolve.
struct kernel_frame kernel_enter(ledger_ref op, labels_describer *describe, const void *arguments);

// The context for the tasks of a parallel launch, which lasts while the launcher waits for them.
struct context kernel_context_for_tasks(struct call call);
struct kernel_frame kernel_enter_task(const struct context *context);

// The kernels that one thread has entered and not left. kernel.h has the operations.
#pragma once

#include "ledger/format/format.h"
#include "preload/unwind/walk.h"

#include <stdbool.h>

// What a thread is running, as far as that tells its allocations apart.

// The part of a context that tells sites apart: a caller keeps its site while this stays the same.
// It is hashed and compared whole, so every field is a uint32_t.
struct context_key {
    ledger_ref op;
    uint32_t tag; // the thread's own, or else its launcher's

    // Where the kernel was called from. They are 0 until it takes workspace or launches tasks.
    ledger_ref native_stack, python_stack;
};

// The tasks of a parallel launch get the context of their *launcher*, the thread that began it,
// with the stacks of the launch. Those are finished records, since that thread goes on running.
struct context {
    struct context_key key;
    bool has_stacks, is_task;
};

enum { KERNELS_OPEN = 16 };

// Lies on the stack for as long as the kernel runs.
struct kernel_frame {
    uint64_t serial;
    struct walk_origin caller;
    bool from_cpp; // as the VM calls a kernel, and Python does not
};

struct open_kernel {
    const struct kernel_frame *frame;
    struct kernel_frame content; // what `frame` holds, unless a greenlet has taken its place
    struct context context;
};

// A VM calls its kernels from one place, so one call to it needs its stacks taken only once.
struct vm_stacks {
    uint32_t vm_entries;
    struct walk_origin caller;
    ledger_ref native, python;
};

struct kernels {
    unsigned count;
    uint32_t last_serial;
    struct vm_stacks vm_stacks;
    struct open_kernel open[KERNELS_OPEN]; // oldest first
};

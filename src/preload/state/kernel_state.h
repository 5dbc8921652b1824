// The kernels that one thread has entered and not left. kernel.h has the operations.
#pragma once

#include "preload/state/context.h"
#include "preload/unwind/walk.h"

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

// What a thread is running, as far as that tells its allocations apart.
#pragma once

#include "ledger/format.h"

#include <stdatomic.h>

// What the tasks of a parallel launch are told of the thread that launched them. Its stacks are
// finished records, since that thread goes on running.
struct launcher {
    ledger_ref native_stack, python_stack;
    atomic_bool *needed; // a task that allocates sets this
};

struct context {
    ledger_ref op;
    struct launcher launcher;
};

// A place in the code is taken for the same site for as long as this stays the same.
static inline uint64_t context_id(const struct context *context) {
    return (uint64_t)context->launcher.native_stack << 32 | context->op;
}

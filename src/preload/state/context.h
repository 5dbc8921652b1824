// What a thread is running, as far as that tells its allocations apart.
#pragma once

#include "ledger/format/format.h"

#include <stdbool.h>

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

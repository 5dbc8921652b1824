// What a thread is running, as far as that tells its allocations apart.
#pragma once

#include "ledger/format.h"

#include <stdatomic.h>

// The part of a context that tells sites apart: a caller keeps its site while this stays the same.
// It is hashed and compared whole, so every field is a uint32_t.
struct context_key {
    ledger_ref op;
    ledger_ref launcher_stack; // native
    uint32_t tag;              // the thread's own, or else its launcher's
};

// The tasks of a parallel launch are told of their *launcher*, the thread that began it. Its stacks
// are finished records, since that thread goes on running. Elsewhere those fields are zero.
struct context {
    struct context_key key;
    ledger_ref launcher_python_stack;
    atomic_bool *launcher_needed; // a task that allocates sets this
};

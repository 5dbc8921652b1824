// One thread's bookkeeping for small CPU workspace. scratch.h has the operations.
#pragma once

#include "core/scopes.h"

enum { SCRATCH_DEPTH = 32, SCRATCH_LISTED = 2 * SCRATCH_DEPTH, SCRATCH_CALLERS = 1024 };

// Tells one place that asks for workspace from another without unwinding.
struct call {
    const void *address; // where the hook returns to
    const void *frame;   // how deep the stack is
};

struct caller {
    struct call call;
    ledger_ref op, launcher_stack;
    struct device device;
    ledger_ref stack; // unwound once, on the first call
    uint32_t largest; // of its small blocks
    struct scope *scope;
    struct ledger_site *site; // for its small blocks, once it has had one
    struct heap_local *bump;  // set with `site`, if `bump` serves it
};

enum scratch_source { SCRATCH_BY_TVM, SCRATCH_BY_HEAP, SCRATCH_BY_BUMP };

struct scratch_block {
    void *pointer;
    struct ledger_site *site;
    struct scope *scope;
    uint32_t size;
    enum scratch_source source;
};

struct scratch {
    uint64_t live;
    uint64_t charged;  // what the peak counts for this thread; never less than `live`
    unsigned depth;    // blocks on the stack below
    unsigned in_table; // routed workspace blocks that are in the block table instead
    unsigned listed_count, caller_count, generation;
    struct scratch_block blocks[SCRATCH_DEPTH];
    struct ledger_site *listed[SCRATCH_LISTED]; // the sites that `charged` may be spread over
    struct caller callers[SCRATCH_CALLERS];
};

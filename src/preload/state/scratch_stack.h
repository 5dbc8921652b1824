// The small workspace blocks that one thread has in use. preload/track/scratch.h has the
// operations.
#pragma once

#include "ledger/format/format.h"

enum { SCRATCH_DEPTH = 32 };

enum scratch_source {
    SCRATCH_BY_TVM,
    SCRATCH_BY_HEAP,
    SCRATCH_BY_BUMP, // and scratch_try_unbump may free it
};

struct scratch_block {
    void *pointer;
    struct ledger_site *site;
    uint32_t size;
    uint8_t source, alignment_log, scope;
};

struct scratch_stack {
    uint64_t live; // the sum of the blocks' sizes
    unsigned depth;
    struct scratch_block blocks[SCRATCH_DEPTH]; // oldest first
};

// One thread's bookkeeping for small CPU workspace. scratch.h has the operations.
#pragma once

#include "ledger/format.h"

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
    uint8_t source, alignment_log;
};

struct scratch {
    uint64_t live;
    uint64_t charged;  // what the peak counts for this thread; never less than `live`
    unsigned depth;    // of `blocks`
    unsigned in_table; // routed workspace blocks that are in the block table instead
    unsigned charge_count;
    struct scratch_block blocks[SCRATCH_DEPTH]; // live, oldest first
    struct {
        struct ledger_site *site;
        uint64_t size;
    } charges[SCRATCH_DEPTH]; // what `charged` is made of: the blocks at the last charge
};

// How much of the memory that TVM has is resident. Both need the lock and a deep stack.
#pragma once

#include "preload/rss/census.h"

// Blocks from this size are checked for having been left untouched.
#define TVM_PAGES_LEAST_UNTOUCHED MIB

struct tvm_pages {
    uint64_t in_use; // resident or not
    uint64_t resident_in_use, resident_idle;
};

// Fills one for each scope, and leaves those of other devices alone.
void tvm_pages_count(struct census *census, struct tvm_pages scopes[LEDGER_SCOPES]);

// Tells each site how much of its large blocks has been written.
void tvm_pages_note_touched(const struct residency *residency);

// Sorts amounts by their stamps, in a fixed number of cohorts. format_growth.h has the terms.
#pragma once

#include "ledger/format/growth.h"

enum { COHORTS_HARDLY_IDLE = 3 }; // calls

// Moves the cohorts on, and then widens them, as far as it takes for `stamp` to have one.
void cohorts_reach(struct ledger_cohorts *cohorts, uint64_t stamp);

// Counts blocks that have been used or freed after they lay idle for so many calls.
void cohorts_note_return(struct ledger_cohorts *cohorts, uint64_t idle, uint64_t blocks);

// The late blocks, which were freed at `call`, have turned out to be no teardown.
void cohorts_settle_late(struct ledger_cohorts *cohorts, uint64_t call, uint64_t longest_idle);

// A stamp outside the cohorts belongs to the nearest.
static inline size_t cohorts_index(const struct ledger_cohorts *cohorts, uint64_t stamp) {
    return min_u64(excess(stamp >> cohorts->shift % 64, cohorts->first), LEDGER_COHORTS - 1);
}

static inline void cohorts_add(struct ledger_amount *sum, struct ledger_amount amount) {
    sum->blocks += amount.blocks;
    sum->bytes += amount.bytes;
}

// A mapping can go in more pieces than it came in.
static inline void cohorts_subtract(struct ledger_amount *sum, struct ledger_amount amount) {
    sum->bytes = excess(sum->bytes, amount.bytes);
    sum->blocks = excess(sum->blocks, amount.blocks);
    sum->blocks += sum->bytes && !sum->blocks;
}

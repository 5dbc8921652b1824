// Sorts amounts by their stamps, in a fixed number of cohorts. ledger/format_growth.h has the
// terms.
#pragma once

#include "ledger/format_growth.h"

// Moves the cohorts on, and then widens them, as far as it takes for `stamp` to have one.
void cohorts_reach(struct ledger_cohorts *cohorts, uint64_t stamp);

// A stamp outside the cohorts belongs to the nearest.
static inline size_t cohorts_index(const struct ledger_cohorts *cohorts, uint64_t stamp) {
    return min_u64(excess(stamp >> cohorts->shift, cohorts->first), LEDGER_COHORTS - 1);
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

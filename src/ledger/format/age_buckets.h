// Sorts amounts by their stamps, in a fixed number of cohorts. format_growth.h has the terms.
#pragma once

#include "ledger/format/growth.h"

enum { AGE_BUCKETS_HARDLY_IDLE = 3 }; // calls

// Moves the cohorts on, and then widens them, as far as it takes for `last_use` to have one.
void age_buckets_reach(struct ledger_age_buckets *age_buckets, uint64_t last_use);

// Counts blocks that have been used or freed after they lay idle for so many calls.
void age_buckets_note_return(struct ledger_age_buckets *age_buckets, uint64_t idle,
                             uint64_t blocks);

// The late blocks, which were freed at `call`, have turned out to be no teardown.
void age_buckets_flush_late(struct ledger_age_buckets *age_buckets, uint64_t call,
                            uint64_t longest_idle);

// A stamp outside the cohorts belongs to the nearest.
static inline size_t age_buckets_index(const struct ledger_age_buckets *age_buckets,
                                       uint64_t last_use) {
    return min_u64(excess(last_use >> age_buckets->shift % 64, age_buckets->first),
                   LEDGER_AGE_BUCKETS - 1);
}

static inline void age_buckets_add(struct ledger_amount *sum, struct ledger_amount amount) {
    sum->blocks += amount.blocks;
    sum->bytes += amount.bytes;
}

// A mapping can go in more pieces than it came in.
static inline void age_buckets_subtract(struct ledger_amount *sum, struct ledger_amount amount) {
    sum->bytes = excess(sum->bytes, amount.bytes);
    sum->blocks = excess(sum->blocks, amount.blocks);
    sum->blocks += sum->bytes && !sum->blocks;
}

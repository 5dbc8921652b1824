// Sorts blocks by their last use into a fixed number of age buckets. growth.h defines the terms.
#pragma once

#include "ledger/format/growth.h"

enum { AGE_BUCKETS_IGNORED_IDLE = 3 }; // in calls; idle times up to this are ignored

// Slides the buckets forward, and widens them if that is not enough, until one covers `last_use`.
void age_buckets_reach(struct ledger_age_buckets *buckets, uint64_t last_use);

// Counts blocks that were used or freed after being idle for `idle` calls.
void age_buckets_note_return(struct ledger_age_buckets *buckets, uint64_t idle, uint64_t blocks);

// Counts the late frees, which happened at `call`, as ordinary ones. Another call has followed, so
// they were not part of shutdown.
void age_buckets_flush_late(struct ledger_age_buckets *buckets, uint64_t call,
                            uint64_t longest_idle);

// A last use outside the buckets' range belongs to the nearest bucket.
static inline size_t age_buckets_index(const struct ledger_age_buckets *buckets,
                                       uint64_t last_use) {
    return min_u64(excess(last_use >> buckets->shift % 64, buckets->first), LEDGER_AGE_BUCKETS - 1);
}

static inline void age_buckets_add(struct ledger_amount *sum, struct ledger_amount amount) {
    sum->blocks += amount.blocks;
    sum->bytes += amount.bytes;
}

// A mapping can be unmapped in several pieces, so the count stays at least 1 while bytes remain.
static inline void age_buckets_subtract(struct ledger_amount *sum, struct ledger_amount amount) {
    sum->bytes = excess(sum->bytes, amount.bytes);
    sum->blocks = excess(sum->blocks, amount.blocks);
    sum->blocks += sum->bytes && !sum->blocks;
}

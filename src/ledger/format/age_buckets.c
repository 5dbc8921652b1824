// Maintains a site's age buckets. They start at its oldest block, so they are as narrow as that
// block's age allows.
#include "ledger/format/age_buckets.h"

#include <string.h>

static bool is_empty(const struct ledger_age_buckets *buckets, size_t i) {
    return !(buckets->live[i].bytes | buckets->late[i].bytes);
}

static void regroup(struct ledger_age_buckets *buckets, uint64_t first, uint32_t widening) {
    for (size_t from = 0; from < LEDGER_AGE_BUCKETS; from++) {
        size_t to = min_u64(excess((buckets->first + from) >> widening, first), from);
        if (to == from)
            continue;
        age_buckets_add(&buckets->live[to], buckets->live[from]);
        age_buckets_add(&buckets->late[to], buckets->late[from]);
        buckets->live[from] = buckets->late[from] = (struct ledger_amount){0};
    }
    buckets->first = first;
    buckets->shift += widening;
}

void age_buckets_reach(struct ledger_age_buckets *buckets, uint64_t last_use) {
    if (LIKELY(last_use >> buckets->shift % 64 < buckets->first + LEDGER_AGE_BUCKETS))
        return;
    size_t oldest = 0;
    while (oldest < LEDGER_AGE_BUCKETS && is_empty(buckets, oldest))
        oldest++;
    if (oldest == LEDGER_AGE_BUCKETS) {
        buckets->first = last_use;
        buckets->shift = 0;
        return;
    }
    uint64_t first = buckets->first + oldest;
    uint32_t widening = 0;
    while ((uint64_t)buckets->shift + widening < 63 &&
           last_use >> (buckets->shift + widening) >= (first >> widening) + LEDGER_AGE_BUCKETS)
        widening++;
    regroup(buckets, first >> widening, widening);
}

void age_buckets_note_return(struct ledger_age_buckets *buckets, uint64_t idle, uint64_t blocks) {
    if (idle > AGE_BUCKETS_IGNORED_IDLE)
        buckets->returns[min_u64(63 - __builtin_clzl(idle), LEDGER_IDLE_CLASSES - 1)] += blocks;
}

// Each block is taken to date from the start of its bucket, but to be idle for at most
// `longest_idle`.
void age_buckets_flush_late(struct ledger_age_buckets *buckets, uint64_t call,
                            uint64_t longest_idle) {
    for (size_t i = 0; longest_idle > AGE_BUCKETS_IGNORED_IDLE && i < LEDGER_AGE_BUCKETS; i++) {
        uint64_t idle = excess(call, (buckets->first + i) << buckets->shift % 64);
        if (buckets->late[i].blocks)
            age_buckets_note_return(buckets, min_u64(idle, longest_idle), buckets->late[i].blocks);
    }
    memset(buckets->late, 0, sizeof buckets->late);
}

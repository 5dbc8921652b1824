// Maintains a site's age buckets. They start at its oldest block, so they are as narrow as that
// block's age allows.
#include "ledger/format/age_buckets.h"

#include <string.h>

static bool is_empty(const struct ledger_age_buckets *age_buckets, size_t i) {
    return !(age_buckets->live[i].bytes | age_buckets->late[i].bytes);
}

static void regroup(struct ledger_age_buckets *age_buckets, uint64_t first, uint32_t widening) {
    for (size_t from = 0; from < LEDGER_AGE_BUCKETS; from++) {
        size_t to = min_u64(excess((age_buckets->first + from) >> widening, first), from);
        if (to == from)
            continue;
        age_buckets_add(&age_buckets->live[to], age_buckets->live[from]);
        age_buckets_add(&age_buckets->late[to], age_buckets->late[from]);
        age_buckets->live[from] = age_buckets->late[from] = (struct ledger_amount){0};
    }
    age_buckets->first = first;
    age_buckets->shift += widening;
}

void age_buckets_reach(struct ledger_age_buckets *age_buckets, uint64_t last_use) {
    if (LIKELY(last_use >> age_buckets->shift % 64 < age_buckets->first + LEDGER_AGE_BUCKETS))
        return;
    size_t oldest = 0;
    while (oldest < LEDGER_AGE_BUCKETS && is_empty(age_buckets, oldest))
        oldest++;
    if (oldest == LEDGER_AGE_BUCKETS) {
        age_buckets->first = last_use;
        age_buckets->shift = 0;
        return;
    }
    uint64_t first = age_buckets->first + oldest;
    uint32_t widening = 0;
    while ((uint64_t)age_buckets->shift + widening < 63 &&
           last_use >> (age_buckets->shift + widening) >= (first >> widening) + LEDGER_AGE_BUCKETS)
        widening++;
    regroup(age_buckets, first >> widening, widening);
}

void age_buckets_note_return(struct ledger_age_buckets *age_buckets, uint64_t idle,
                             uint64_t blocks) {
    if (idle > AGE_BUCKETS_HARDLY_IDLE)
        age_buckets->returns[min_u64(63 - __builtin_clzl(idle), LEDGER_IDLE_CLASSES - 1)] += blocks;
}

// Each block is taken to date from the start of its bucket, but to be idle for at most
// `longest_idle`.
void age_buckets_flush_late(struct ledger_age_buckets *age_buckets, uint64_t call,
                            uint64_t longest_idle) {
    for (size_t i = 0; longest_idle > AGE_BUCKETS_HARDLY_IDLE && i < LEDGER_AGE_BUCKETS; i++) {
        uint64_t idle = excess(call, (age_buckets->first + i) << age_buckets->shift % 64);
        if (age_buckets->late[i].blocks)
            age_buckets_note_return(age_buckets, min_u64(idle, longest_idle),
                                    age_buckets->late[i].blocks);
    }
    memset(age_buckets->late, 0, sizeof age_buckets->late);
}

// The cohorts begin at the oldest block, so they are as narrow as its age allows.
#include "ledger/format/cohorts.h"

#include <string.h>

static bool is_empty(const struct ledger_cohorts *cohorts, size_t i) {
    return !(cohorts->live[i].bytes | cohorts->late[i].bytes);
}

static void regroup(struct ledger_cohorts *cohorts, uint64_t first, uint32_t widening) {
    for (size_t from = 0; from < LEDGER_COHORTS; from++) {
        size_t to = min_u64(excess((cohorts->first + from) >> widening, first), from);
        if (to == from)
            continue;
        cohorts_add(&cohorts->live[to], cohorts->live[from]);
        cohorts_add(&cohorts->late[to], cohorts->late[from]);
        cohorts->live[from] = cohorts->late[from] = (struct ledger_amount){0};
    }
    cohorts->first = first;
    cohorts->shift += widening;
}

void cohorts_reach(struct ledger_cohorts *cohorts, uint64_t stamp) {
    if (LIKELY(stamp >> cohorts->shift % 64 < cohorts->first + LEDGER_COHORTS))
        return;
    size_t oldest = 0;
    while (oldest < LEDGER_COHORTS && is_empty(cohorts, oldest))
        oldest++;
    if (oldest == LEDGER_COHORTS) {
        cohorts->first = stamp;
        cohorts->shift = 0;
        return;
    }
    uint64_t first = cohorts->first + oldest;
    uint32_t widening = 0;
    while ((uint64_t)cohorts->shift + widening < 63 &&
           stamp >> (cohorts->shift + widening) >= (first >> widening) + LEDGER_COHORTS)
        widening++;
    regroup(cohorts, first >> widening, widening);
}

void cohorts_note_return(struct ledger_cohorts *cohorts, uint64_t idle, uint64_t blocks) {
    if (idle > COHORTS_HARDLY_IDLE)
        cohorts->returns[min_u64(63 - __builtin_clzl(idle), LEDGER_IDLE_CLASSES - 1)] += blocks;
}

// A block is taken to be as old as its cohort, as far as the oldest allows.
void cohorts_settle_late(struct ledger_cohorts *cohorts, uint64_t call, uint64_t longest_idle) {
    for (size_t i = 0; longest_idle > COHORTS_HARDLY_IDLE && i < LEDGER_COHORTS; i++) {
        uint64_t idle = excess(call, (cohorts->first + i) << cohorts->shift % 64);
        if (cohorts->late[i].blocks)
            cohorts_note_return(cohorts, min_u64(idle, longest_idle), cohorts->late[i].blocks);
    }
    memset(cohorts->late, 0, sizeof cohorts->late);
}

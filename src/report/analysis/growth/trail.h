// Decides whether a site has left a *trail*: blocks that it abandoned, call after call.
#pragma once

#include "report/analysis/growth/cohort_list.h"

struct trail {
    struct ledger_amount amount;
    uint64_t first_call, last_call; // the stamps between which it grew
    bool was_used_again;            // for a while, before each block was abandoned
};

// `calls` is how many the process made. False if there is no trail.
bool trail_find(const struct cohort_list *cohorts, uint64_t calls, struct trail *trail);

// For a span that is too brief for the cohorts to show steps in it, and over which the site has
// `grown`. It is a trail if most of that was abandoned.
bool trail_find_brief(const struct cohort_list *cohorts, uint64_t calls, struct call_span span,
                      struct ledger_amount grown, struct trail *trail);

static inline bool trail_lasts_to_end(const struct trail *trail, uint64_t calls) {
    return excess(calls, trail->last_call) <= (trail->last_call - trail->first_call) / 2;
}

static inline uint64_t trail_bytes_per_call(const struct trail *trail) {
    return trail->amount.bytes / (trail->last_call - trail->first_call + 1);
}

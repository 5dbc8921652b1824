// Limits optional work to a small share of the elapsed time. The caller supplies the clock
// readings. A budget starts zeroed.
#pragma once

#include "common/base/base.h"

struct budget {
    uint64_t free_again; // the time at which the work so far is back within its share
};

// To allow bursts, work may go on until `free_again` is this far in the future.
#define BUDGET_CREDIT_NS (100 * NS_PER_MS)

enum { BUDGET_ONE_PART_IN = 200 };

static inline bool budget_allows(const struct budget *budget, uint64_t now) {
    return budget->free_again <= now + BUDGET_CREDIT_NS;
}

static inline void budget_spend(struct budget *budget, uint64_t began, uint64_t ended) {
    budget->free_again = max_u64(budget->free_again, began) + (ended - began) * BUDGET_ONE_PART_IN;
}

// Keeps optional work to a small share of the time. It is given the time, and starts zeroed.
#pragma once

#include "common/base/base.h"

struct budget {
    uint64_t free_again; // when the work done so far is paid for
};

// A burst of work may run this far ahead of its pay.
#define BUDGET_CREDIT_NS (100 * NS_PER_MS)

enum { BUDGET_ONE_PART_IN = 200 };

static inline bool budget_allows(const struct budget *budget, uint64_t now) {
    return budget->free_again <= now + BUDGET_CREDIT_NS;
}

static inline void budget_spend(struct budget *budget, uint64_t began, uint64_t ended) {
    budget->free_again = max_u64(budget->free_again, began) + (ended - began) * BUDGET_ONE_PART_IN;
}

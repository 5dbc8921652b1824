// One thread's *habits*: the kinds of small tensor that it has made lately. Each has what the
// router and TVM worked out for the first of its kind, so that the next needs neither.
#pragma once

#include "runtime/blocks.h"

enum { HABITS = 16 };

// What a hook is asked for, when that is a tensor in global memory.
struct tensor_ask {
    const void *api; // TVM's DeviceAPI
    struct device device;
    struct ledger_dtype dtype;
    int dimensions;
    const int64_t *shape;
};

struct habit {
    const void *api;
    struct scope *scope;
    struct ledger_site *site;
    size_t alignment;
    struct ledger_block block;
};

// Starts zeroed.
struct habits {
    uint32_t digests[HABITS]; // 0 where there is none
    unsigned next;            // to be replaced
    struct habit items[HABITS];
};

// Of each block of the habit.
struct backing habits_backing(const struct habit *habit);

// Never 0. `ask` has at most LEDGER_DIMENSIONS.
uint32_t habits_digest(const struct tensor_ask *ask);

// May one of them be of this shape? It costs less to ask than to take the stacks.
bool habits_may_have(const struct habits *habits, uint32_t digest);

// NULL if there is none.
struct habit *habits_find(struct habits *habits, uint32_t digest, const struct tensor_ask *ask,
                          const struct ledger_site_key *key);

// In place of the oldest, unless it is there already.
void habits_learn(struct habits *habits, const struct habit *habit);

void habits_forget(struct habits *habits);

// A cache from one 64-bit value to another, for answers that are slow to compute. It may forget any
// of them at any time.
#pragma once

#include "common/base/base.h"

// Starts zeroed.
struct memo {
    struct memo_table *_Atomic table;
    size_t count;
};

// Needs no lock. Key 0 is never found.
bool memo_find(const struct memo *memo, uint64_t key, uint64_t *value);

void memo_keep(struct memo *memo, uint64_t key, uint64_t value);
void memo_clear(struct memo *memo);

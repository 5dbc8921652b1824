// Finds ledger records by a hash of their content. It lives in private memory, and starts zeroed.
#pragma once

#include "ledger/format/format.h"

struct ledger_index {
    struct index_slot *slots;
    size_t capacity, count;
};

// The record with this hash for which `matches` holds, or 0.
ledger_ref index_find(const struct ledger_index *index, uint64_t hash,
                      bool (*matches)(ledger_ref, const void *wanted), const void *wanted);

// Call before appending a record, so that index_add cannot fail. False if there is no memory.
bool index_make_room(struct ledger_index *index);
void index_add(struct ledger_index *index, uint64_t hash, ledger_ref ref);

// In no useful order.
void index_each(const struct ledger_index *index, void (*visit)(ledger_ref, void *context),
                void *context);

// A map from address ranges to values. It starts zeroed, and does no locking of its own.
#pragma once

#include "common/base/base.h"

struct range {
    uintptr_t start, end;
    uint64_t value;
};

// The ranges are sorted and do not overlap. Adjacent ranges with the same value are merged.
struct ranges {
    struct range *items;
    size_t count, capacity;
};

// The addresses must not be in the map. False if there is no memory.
bool ranges_add(struct ranges *ranges, struct range range);

// Calls `removed`, unless that is NULL, for each piece that is removed. If there is no memory to
// split a range, its upper part is removed too.
void ranges_remove(struct ranges *ranges, uintptr_t start, uintptr_t end,
                   void (*removed)(struct range piece));

// NULL if no range holds the address.
struct range *ranges_find(const struct ranges *ranges, uintptr_t address);

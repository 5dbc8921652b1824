// A map from ranges of addresses to values. It starts zeroed, and its owner guards it.
#pragma once

#include "common/base/base.h"

struct range {
    uintptr_t start, end;
    uint64_t value;
};

// They do not overlap, and lie in rising order. Neighbours with the same value are one range.
struct ranges {
    struct range *items;
    size_t count, capacity;
};

// The addresses must not be in the map. False if there is no memory.
bool ranges_add(struct ranges *ranges, struct range range);

// Tells `removed`, unless that is NULL, of each piece that goes. If there is no memory to split a
// range, its upper part goes too.
void ranges_remove(struct ranges *ranges, uintptr_t start, uintptr_t end,
                   void (*removed)(struct range piece));

// NULL if no range holds the address.
struct range *ranges_find(const struct ranges *ranges, uintptr_t address);

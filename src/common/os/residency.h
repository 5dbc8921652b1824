// Asks the kernel which of this process's anonymous pages are in memory. Needs a deep stack.
#pragma once

#include "common/base/base.h"

struct residency {
    int pagemap;      // a descriptor, or -1
    bool has_mincore; // if there is none
};

struct residency residency_open(bool may_open_files);
void residency_close(const struct residency *residency);

// Without either way of asking, every page counts as resident.
static inline bool residency_can_tell(const struct residency *residency) {
    return residency->pagemap >= 0 || residency->has_mincore;
}

// How many of these bytes are resident.
//
// A page that has only been read is the kernel's one page of zeros, which no RSS includes. It looks
// like a page that a fork has shared. So with `unshared`, for memory that no fork has seen, shared
// pages are left out.
uint64_t residency_of(const struct residency *residency, uintptr_t start, uint64_t size,
                      bool unshared);

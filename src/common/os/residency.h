// Asks the kernel which of this process's anonymous pages are in memory. Needs a deep stack.
#pragma once

#include "common/base/base.h"

struct residency {
    int pagemap;      // a descriptor, or -1
    bool has_mincore; // mincore may be used in its place
};

struct residency residency_open(bool may_open_files);
void residency_close(const struct residency *residency);

// Without either way of asking, every page counts as resident.
static inline bool residency_can_tell(const struct residency *residency) {
    return residency->pagemap >= 0 || residency->has_mincore;
}

// How many of these bytes are resident.
//
// A page that has only been read maps the kernel's zero page, which does not count as RSS. It looks
// the same as a page that is shared after a fork. So pass `unshared` for memory that was allocated
// since the last fork, and shared pages are left out.
uint64_t residency_of(const struct residency *residency, uintptr_t start, uint64_t size,
                      bool unshared);

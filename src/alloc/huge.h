// Decides which new extents ask for huge pages.
//
// A huge page makes untouched memory resident, so by default none asks. But a program that keeps
// changing its sizes causes purges, and then faults the pages in again. For a second after such a
// purge, up to twice what was held may come back as huge pages, which take far fewer faults.
//
// Like the idle policy, it makes no system call and reads no clock. It starts zeroed, but for
// `page_bytes`.
#pragma once

#include "base/base.h"

#include <stdatomic.h>

#define HUGE_ALLOWANCE_NS NS_PER_SECOND

struct huge_policy {
    size_t page_bytes; // of a huge page
    _Atomic uint64_t bytes_allowed, until;
};

// The program has caused a purge. `held` is from before it.
static inline void huge_note_purge(struct huge_policy *policy, uint64_t held, uint64_t now) {
    policy->bytes_allowed = 2 * held;
    policy->until = now + HUGE_ALLOWANCE_NS;
}

// Should an extent of this size ask? If so it is taken from the allowance.
static inline bool huge_take(struct huge_policy *policy, size_t size, uint64_t now) {
    uint64_t left = policy->bytes_allowed;
    if (size < policy->page_bytes || size > left || now > policy->until)
        return false;
    policy->bytes_allowed = left - size;
    return true;
}

// Counts the program's calls, and keeps each site's blocks by their stamps. ledger/format/growth.h
// has the terms.
#pragma once

#include "ledger/format/format.h"

#include <stdatomic.h>

extern _Atomic uint64_t ages_clock;

// How many calls have ended. Needs no lock.
static inline uint64_t ages_now(void) {
    return atomic_load_explicit(&ages_clock, memory_order_relaxed);
}

// A block keeps only the low half of its stamp.
static inline uint64_t ages_whole_last_use(uint32_t low) {
    uint64_t now = ages_now();
    return excess(now, (uint32_t)((uint32_t)now - low));
}

// Needs no lock. Returns whether the caller should take it and call ages_note_progress.
bool ages_end_call(void);

// The rest needs the lock.

void ages_note_progress(void);
void ages_note_fork(void);

// `ages` is a member of `owner`, which is a site or a host site with a record to itself.
void ages_add(struct ledger_ages *ages, const void *owner, uint64_t last_use, uint64_t bytes);
void ages_free(struct ledger_ages *ages, uint64_t last_use, uint64_t bytes);

// A kernel has got the block, whose stamp rises. `again`: one has got it before.
void ages_use(struct ledger_ages *ages, const void *owner, uint64_t last_use, uint64_t new_last_use,
              uint64_t bytes, bool again);

// Takes back an ages_add.
void ages_remove(struct ledger_ages *ages, uint64_t last_use, uint64_t bytes);

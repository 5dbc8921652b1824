// Counts the program's calls, and groups each site's blocks by their last use.
// ledger/format/growth.h defines the terms.
#pragma once

#include "ledger/format/format.h"

#include <stdatomic.h>

extern _Atomic uint64_t ages_clock;

// How many calls have ended. Needs no lock.
static inline uint64_t ages_now(void) {
    return atomic_load_explicit(&ages_clock, memory_order_relaxed);
}

// A block stores only the low 32 bits of its last use. This restores the whole value.
static inline uint64_t ages_widen_last_use(uint32_t low) {
    uint64_t now = ages_now();
    return excess(now, (uint32_t)((uint32_t)now - low));
}

// Needs no lock. Returns whether the caller should take the lock and call ages_note_progress.
bool ages_end_call(void);

// The rest needs the lock.

void ages_note_progress(void);
void ages_note_fork(void);

// `ages` is a member of `owner`, a site or host site that has a ledger record of its own.
void ages_add(struct ledger_ages *ages, const void *owner, uint64_t last_use, uint64_t bytes);
void ages_free(struct ledger_ages *ages, uint64_t last_use, uint64_t bytes);

// Moves a block that was passed to a kernel to its new last use. `again` says that it has been
// passed to one before.
void ages_use(struct ledger_ages *ages, const void *owner, uint64_t last_use, uint64_t new_last_use,
              uint64_t bytes, bool again);

// Undoes ages_add, without counting a free.
void ages_remove(struct ledger_ages *ages, uint64_t last_use, uint64_t bytes);

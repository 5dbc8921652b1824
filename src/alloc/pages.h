// Where an arena's pages come from and go to: jemalloc's extent hooks.
#pragma once

#include "base/base.h"

#include <jemalloc/jemalloc.h>

// They go first in a struct arena, whose held bytes they keep.
extern const extent_hooks_t pages_hooks;

// Gives back the memory of the whole pages in part of a block, which stays allocated and held.
void pages_discard(void *start, size_t size);

// Unmaps the few MiB that are mapped ahead for small extents.
void pages_drop_reserve(void);

// The program keeps changing its sizes, so purged pages keep coming back: use huge pages for those.
// `held` is from before the purge.
void pages_note_churn(uint64_t held);

// Around a fork, inside jemalloc's own locks.
void pages_lock(void);
void pages_unlock(void);

// Where an arena's pages come from and go to: jemalloc's extent hooks.
#pragma once

#include "os/ranges.h"

#include <jemalloc/jemalloc.h>
#include <stdatomic.h>

// One arena's pages.
struct pages {
    extent_hooks_t hooks; // first: jemalloc hands this address back
    atomic_size_t held;   // they back live blocks, or wait to be purged
    bool get_filled; // the owner expects all of each block to be written: huge pages cost nothing
    struct ranges extents; // all that is mapped for it; guarded by pages_lock
};

// Once, before the first arena. False if jemalloc cannot start, as on pages larger than its own.
bool pages_start(void);

void pages_init(struct pages *pages);

void pages_each_extent(const struct pages *pages, void (*visit)(struct range, void *),
                       void *context);

// The hooks call this. So does an allocator that takes its memory elsewhere.
void pages_count_held(struct pages *pages, int64_t change);

// Advances at each pages_count_held.
unsigned pages_changes(void);

// Gives back the memory of the whole pages in part of a block, which stays allocated and held.
void pages_discard(void *start, size_t size);

// The range is part of a block, and may have huge pages until any of it is given back.
void pages_ask_for_huge(struct range range);

// Unmaps the few MiB that are mapped ahead for small extents.
void pages_drop_reserve(void);

// As huge_note_purge.
void pages_note_purge(uint64_t held);

// Around a fork, inside jemalloc's own locks.
void pages_lock(void);
void pages_unlock(void);

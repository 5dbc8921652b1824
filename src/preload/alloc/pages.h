// Where an arena's pages come from and go to: jemalloc's extent hooks, and the large blocks that
// are mapped one by one.
#pragma once

#include "common/os/ranges.h"

#include <jemalloc/jemalloc.h>
#include <stdatomic.h>

// One arena's pages.
struct pages {
    extent_hooks_t hooks;  // first: jemalloc hands this address back
    atomic_size_t held;    // they back live blocks, or wait to be purged
    atomic_size_t mapped;  // by pages_map_block, and not in `held`
    struct ranges extents; // all that is mapped for it; guarded by pages_lock
};

// Once, before the first arena. False if jemalloc cannot start, as on pages larger than its own.
bool pages_start(void);
// jemalloc's page, which it fixes when it is built: 64 KiB in Debian's for Arm.
size_t pages_unit(void);
// Should ranges of a huge page or more ask for huge pages? Otherwise the system's default decides,
// as it does for malloc.
void pages_set_huge(bool huge);

void pages_init(struct pages *pages);
void pages_each_extent(const struct pages *pages, void (*visit)(struct range, void *),
                       void *context);

// A block with a mapping of its own. NULL if there is no memory, or there are too many such blocks.
void *pages_map_block(struct pages *pages, size_t size, size_t alignment);
// False if the block is not from pages_map_block.
bool pages_unmap_block(struct pages *pages, void *block, size_t size);

// The hooks call this. So does an allocator that takes its memory elsewhere.
void pages_count_held(struct pages *pages, int64_t change);
// Advances whenever an arena's `held` or `mapped` changes.
unsigned pages_changes(void);
// How far all arenas together have grown above their minimum since pages_reset_growth.
size_t pages_growth(void);
void pages_reset_growth(void);

// Gives back the memory of the whole pages in part of a block, which stays allocated and held.
void pages_discard(void *start, size_t size);
// Unmaps the few MiB that are mapped ahead for small extents.
void pages_drop_reserve(void);

// Around a fork, inside jemalloc's own locks.
void pages_lock(void);
void pages_unlock(void);

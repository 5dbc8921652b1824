// Counts the resident pages of the process's anonymous memory, each once, by what they are for.
// All of it needs the lock and a deep stack.
#pragma once

#include "common/os/glibc_heap.h"
#include "common/os/residency.h"
#include "preload/rss/smaps_scan.h"
#include "preload/rss/watched.h"

struct page_count {
    const struct smaps_scan *smaps_scan;
    const struct residency *residency;
    bool thorough; // ask again about blocks that were wholly resident

    // The rest starts zeroed. Blocks can lie within a heap, or in a range that the kernel has
    // joined to a stack, and are then taken off those.
    uint64_t in_heaps, in_stacks;    // resident
    uint64_t sizes_in_heaps;         // resident or not
    uint64_t sizes_mapped_by_malloc; // of its blocks outside the heaps
};

// Adds each host site's resident bytes to its share in the snapshot, and returns their sum.
// Sampled blocks are left in the heap.
uint64_t page_count_count_host(struct page_count *page_count, uint64_t snapshot);

// What a census leaves for malloc's own figures to divide.
struct page_count_rest {
    uint64_t in_heaps, elsewhere; // resident, and in no block that was counted
    uint64_t sizes_in_heaps, sizes_mapped_by_malloc;
    bool is_measured;
};

// Call last. Gives the snapshot its stacks, out of the bytes that are still `unexplained`.
struct page_count_rest page_count_count_rest(const struct page_count *page_count,
                                             uint64_t unexplained,
                                             struct ledger_snapshot *snapshot);

// Gives the snapshot its heap, in use and free.
void page_count_divide_rest(struct page_count_rest rest, struct glibc_heap heap,
                            struct ledger_snapshot *snapshot);

// One more fork has shared the process's pages.
void page_count_note_fork(void);
uint16_t page_count_forks(void);

// How much of the memory that TVM has is resident. Both need the lock and a deep stack.

// Blocks from this size are checked for having been left untouched.
#define TVM_PAGES_MIN_UNTOUCHED MIB

struct tvm_pages {
    uint64_t in_use; // resident or not
    uint64_t resident_in_use, resident_idle;
};

// Fills one for each scope, and leaves those of other devices alone.
void tvm_pages_count(struct page_count *page_count, struct tvm_pages scopes[LEDGER_SCOPES]);

// Tells each site how much of its large blocks has been written.
void tvm_pages_note_touched(const struct residency *residency);

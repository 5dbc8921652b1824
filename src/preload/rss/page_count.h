// Counts the resident pages of the process's anonymous memory, each once, by what they are for:
// TVM's scopes, the host's sites, stacks and malloc's heap. The counting needs the lock and a deep
// stack.
#pragma once

#include "common/os/glibc_heap.h"
#include "common/os/residency.h"
#include "preload/rss/smaps_scan.h"

// Blocks of this size or more are checked for pages that were never written.
#define PAGE_COUNT_MIN_CHECKED MIB

struct page_count {
    const struct smaps_scan *scan;
    const struct residency *residency;
    bool thorough; // check again the blocks that were wholly resident last time

    // The remaining fields start zeroed. A counted block can lie in one of malloc's heaps, or in a
    // range that the kernel has merged with a stack. Its bytes are summed here, and later
    // subtracted from that heap or stack.
    uint64_t in_heaps, in_stacks;    // resident
    uint64_t sizes_in_heaps;         // resident or not
    uint64_t sizes_mapped_by_malloc; // malloc's blocks outside its heaps
};

struct page_count_scope {
    uint64_t in_use; // resident or not
    uint64_t resident_in_use, resident_idle;
};

// Counts TVM's memory, filling one element for each CPU scope. Other devices' are left alone.
void page_count_tvm(struct page_count *page_count, struct page_count_scope scopes[LEDGER_SCOPES]);

// Tells each site how much of its large blocks has been written.
void page_count_note_touched(const struct residency *residency);

// Adds each host site's resident bytes to its share in the snapshot, and returns their sum.
// Sampled blocks are left in the heap.
uint64_t page_count_host(struct page_count *page_count, uint64_t snapshot);

// What is left after the blocks have been counted. malloc's own figures divide it later.
struct page_count_rest {
    uint64_t in_heaps, elsewhere; // resident, and in no block that was counted
    uint64_t sizes_in_heaps, sizes_mapped_by_malloc;
    bool is_measured;
};

// Call after counting the blocks. Sets the snapshot's `stack`, out of the `unexplained` bytes.
struct page_count_rest page_count_finish(const struct page_count *page_count, uint64_t unexplained,
                                         struct ledger_snapshot *snapshot);

// Sets the snapshot's figures for the heap, in use and free.
void page_count_divide_rest(struct page_count_rest rest, struct glibc_heap heap,
                            struct ledger_snapshot *snapshot);

// Counts forks. A block from before the latest one may share its pages with another process.
void page_count_note_fork(void);
uint16_t page_count_forks(void);

// Tells what the live programs hold together, with shared pages counted once. It leaves out shared
// memory, which tool/supervise/watch/shared_memory.h counts.
//
// Only smaps knows which pages are shared, and it is too slow for every poll. But sharing changes
// less often than RSS does. So it is *measured* now and then, and in between the sum follows the
// cheap counts: what a process gains is its own, and a fork shares all that it starts with. The
// *doubt* is the most by which that can be wrong: a fault may have copied a shared page, and a page
// of a file may be new to the run or not.
#pragma once

#include "tool/supervise/watch/tmpfs.h"
#include "tool/supervise/watch/tree.h"

// Counts how much of a process's memory others have too. It is slow.

enum { PAGES_FILE_SLOTS = 1 << 13 };

// The files that the processes counted so far have mapped. Zero it to begin.
struct pages_files {
    struct pages_file {
        uint64_t device, inode;
        pid_t latest; // the process that `rss` is of
        uint64_t rss, pss_sum, counted;
    } slots[PAGES_FILE_SLOTS];
    size_t count;
};

struct sharing {
    uint64_t fork_groups;
    uint64_t surplus; // shared bytes beyond those of each family's member that has the most
    struct pages_files files;
};

struct sharing_sum {
    uint64_t bytes, error_bound;
    uint64_t files, shared; // of the bytes; the caller adds the second
};

// Call after each poll or search.
struct sharing_sum sharing_estimate(struct sharing *sharing, struct tree *tree);

// Removes the doubt. It polls the tree too.
void sharing_measure(struct sharing *sharing, const struct tmpfs *tmpfs, struct tree *tree);

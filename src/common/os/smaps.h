// Reads the kernel's list of a process's mappings. It calls no malloc, and needs a deep stack.
#pragma once

#include "common/base/base.h"

#include <sys/types.h>

struct smaps_entry {
    uintptr_t start, end;
    bool accessible;
    uint64_t device, inode; // the inode is 0 unless it maps a file
    const char *name;       // a path, a word such as "[heap]", or ""
    uint64_t rss, anonymous;
    uint64_t pss;                          // each page divided by how many map it
    uint64_t private_clean, private_dirty; // pages that no other process maps
    bool no_huge_pages, no_reserve;
    bool has_guard; // from MADV_GUARD_INSTALL
};

// Parses a line of /proc/PID/maps, which has no sizes. The name points into the line.
struct smaps_entry smaps_parse_heading(char *line);

// Does the name show that a mapping is shared memory? Files on a tmpfs other than /dev/shm are
// shared memory too, but their names do not show it.
bool smaps_is_shared_memory(const char *name);

typedef void smaps_visitor(const struct smaps_entry *entry, void *context);

// Visits this process's mappings in rising order. False if the list cannot be read.
bool smaps_each(smaps_visitor *visit, void *context);

// The same for any process. That process's calls to mmap may block meanwhile.
bool smaps_each_of(pid_t pid, smaps_visitor *visit, void *context);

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
    uint64_t pss;                          // each page divided by the number of its users
    uint64_t private_clean, private_dirty; // pages with no other user
    bool no_huge_pages, no_reserve;
    bool has_guard; // from MADV_GUARD_INSTALL
};

// For a line of /proc/PID/maps, which has no sizes. The name points into the line.
struct smaps_entry smaps_parse_heading(char *line);

// Does a mapping's name tell that it is of shared memory? A file on another tmpfs is too.
bool smaps_is_shared_memory(const char *name);

typedef void smaps_visitor(const struct smaps_entry *entry, void *context);

// Visits this process's mappings in rising order. False if the list cannot be read.
bool smaps_each(smaps_visitor *visit, void *context);

// The same for any process. Its own calls to mmap may have to wait meanwhile.
bool smaps_each_of(pid_t pid, smaps_visitor *visit, void *context);

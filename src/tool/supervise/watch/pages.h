// Counts how much of a process's memory others have too. It is slow.
#pragma once

#include "tool/supervise/watch/tmpfs.h"

#include <sys/types.h>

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

struct pages_share {
    uint64_t shared;     // anonymous bytes that another process has too
    uint64_t shared_pss; // its proportional part of them
    uint64_t mapped;     // what it adds to the files' resident bytes
};

// False if the process is gone or may not be read.
bool pages_count(pid_t pid, const struct tmpfs *tmpfs, struct pages_files *files,
                 struct pages_share *share);

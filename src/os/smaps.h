// Reads the kernel's list of this process's mappings. It calls no malloc, and needs a deep stack.
#pragma once

#include "base/base.h"

struct smaps_entry {
    uintptr_t start, end;
    bool accessible;
    uint64_t device, inode; // the inode is 0 unless it maps a file
    const char *name;       // a path, a word such as "[heap]", or ""
    uint64_t rss, anonymous;
};

// Visits them in rising order. False if the list cannot be opened.
bool smaps_each(void (*visit)(const struct smaps_entry *, void *), void *context);

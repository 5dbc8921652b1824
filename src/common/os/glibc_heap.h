// Reads the statistics of glibc's malloc.
#pragma once

#include "common/base/base.h"

// Sizes in bytes, whether resident or not.
struct glibc_heap {
    uint64_t size, free; // of its arenas
    uint64_t scattered;  // the part of `free` outside whole pages, which malloc_trim cannot release
    uint64_t mapped;     // in blocks that have a mapping of their own
};

// Call once, inside the fork barrier. It calls malloc.
void glibc_heap_start(void);

// Is glibc's malloc the one in use?
bool glibc_heap_is_used(void);

// Takes malloc's locks and walks its free lists, so a signal handler must not call it. Do not call
// it under the library's lock either: a handler that interrupted malloc may be waiting for that
// lock. Needs a deep stack. Returns false if another thread is reading the statistics.
bool glibc_heap_read(struct glibc_heap *heap);

void glibc_heap_after_fork_in_child(void);

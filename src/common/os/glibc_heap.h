// What glibc's malloc says of itself.
#pragma once

#include "common/base/base.h"

// None of these need be resident.
struct glibc_heap {
    uint64_t size, free; // of its arenas
    uint64_t scattered;  // of `free`: what lies in no whole page, which malloc_trim cannot release
    uint64_t mapped;     // in blocks that have a mapping of their own
};

// Call once, inside the gate. It calls malloc.
void glibc_heap_start(void);

// Is glibc's malloc the one in use?
bool glibc_heap_is_used(void);

// Takes malloc's locks and walks its free lists, so a signal handler must not call it. Nor may the
// holder of the shim's lock: a handler that interrupted malloc may be waiting for that. Needs a
// deep stack. Returns false if another thread is at it.
bool glibc_heap_read(struct glibc_heap *heap);

void glibc_heap_after_fork_in_child(void);

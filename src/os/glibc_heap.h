// What glibc's malloc says of itself.
#pragma once

#include "base/base.h"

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

// Takes malloc's locks and walks its free lists, so a signal handler must not call it.
// Needs a deep stack, and is for one thread at a time.
struct glibc_heap glibc_heap_read(void);

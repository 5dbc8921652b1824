// The definitions that the shim's exported symbols hide.
//
// The first runtime to be loaded is served through them. A further one that would not have bound
// to the first gets its references pointed back at itself, and is followed by its vtables alone.
#pragma once

#include "os/image.h"

#include <stdatomic.h>

enum original {
    ORIGINAL_GET,
    ORIGINAL_GET_0_7,
    ORIGINAL_ALLOC_WORKSPACE,
    ORIGINAL_FREE_WORKSPACE,
    ORIGINAL_PARALLEL_LAUNCH,
    ORIGINAL_ALLOC_DATA,
    ORIGINAL_ALLOC_SCOPED,
    ORIGINAL_FREE_DATA,
    ORIGINAL_GET_ALLOCATOR,
    ORIGINAL_GET_ALLOCATOR_0_8,
    ORIGINAL_GET_ALLOCATOR_0_7,
    ORIGINAL_GET_FUNCTION,
    ORIGINAL_COUNT
};

extern void *_Atomic originals[ORIGINAL_COUNT];

// For a runtime that gave no notice when it was loaded. NULL if nothing defines the symbol.
void *originals_find_late(enum original which);

static inline void *originals_get(enum original which) {
    void *function = originals[which];
    return LIKELY(function) ? function : originals_find_late(which);
}

// Takes note of a newly loaded image. Returns whether it is a TVM runtime. Call inside the gate.
bool originals_note_image(const struct image *image);

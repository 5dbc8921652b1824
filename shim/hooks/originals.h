// TVM's own definitions of the symbols that the library interposes.
//
// A process can hold several runtimes, but an interposed function can forward to only one: the
// first that was loaded. So the shared objects of a later runtime are rebound to call its
// definitions directly, and the library sees that runtime through its vtables alone.
#pragma once

#include "common/os/image.h"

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
    ORIGINAL_COUNT
};

// NULL until an image that defines it has been noted. Exports use inspect_original instead.
void *originals_known(enum original which);

// Looks for the image that defines the symbol. After a failed search, another is pointless until
// the next runtime is loaded.
bool originals_search(enum original which, struct image *image);
bool originals_worth_searching(enum original which);

// Takes note of a newly loaded image. Returns whether it is a TVM runtime.
bool originals_note_image(const struct image *image);

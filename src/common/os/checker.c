// A sanitizer that is linked statically may export no name of its own, so it is known by what it
// does: only a checker says that a block of one byte has room for no second one.
#include "common/os/checker.h"

#include "common/os/loaded.h"

#include <malloc.h>
#include <stdlib.h>

bool checker_owns_malloc(void) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    return false; // the shim itself is under test, arenas and all
#else
    // A program may replace malloc and leave glibc's malloc_usable_size, which would misread it.
    struct image allocator;
    if (!loaded_first("malloc", &allocator) ||
        !image_symbol(&allocator, "malloc_usable_size", NULL))
        return false;
    void *block = malloc(1);
    bool exact = block && malloc_usable_size(block) == 1;
    free(block);
    return exact;
#endif
}

// Interposes the malloc family. A call that is not recorded is a tail call to the next definition,
// and leaves no frame of the library's on the stack.
#include "libc/block.h"
#include "libc/next.h"

#include <malloc.h>
#include <stdlib.h>

INTERPOSER void *malloc(size_t size) {
    return block_is_wanted(size, CALLER) ? block_noted(next()->malloc(size), size)
                                         : next()->malloc(size);
}

// If the product overflows, calloc fails and nothing is recorded.
INTERPOSER void *calloc(size_t count, size_t size) {
    return block_is_wanted(count * size, CALLER)
               ? block_noted(next()->calloc(count, size), count * size)
               : next()->calloc(count, size);
}

INTERPOSER void *aligned_alloc(size_t alignment, size_t size) {
    return block_is_wanted(size, CALLER) ? block_noted(next()->aligned_alloc(alignment, size), size)
                                         : next()->aligned_alloc(alignment, size);
}

INTERPOSER void *memalign(size_t alignment, size_t size) {
    return block_is_wanted(size, CALLER) ? block_noted(next()->memalign(alignment, size), size)
                                         : next()->memalign(alignment, size);
}

INTERPOSER void *valloc(size_t size) {
    return block_is_wanted(size, CALLER) ? block_noted(next()->valloc(size), size)
                                         : next()->valloc(size);
}

INTERPOSER void *pvalloc(size_t size) {
    return block_is_wanted(size, CALLER) ? block_noted(next()->pvalloc(size), size)
                                         : next()->pvalloc(size);
}

INTERPOSER int posix_memalign(void **out, size_t alignment, size_t size) {
    if (!block_is_wanted(size, CALLER))
        return next()->posix_memalign(out, alignment, size);
    int error = next()->posix_memalign(out, alignment, size);
    if (!error)
        block_noted(*out, size);
    return error;
}

// The old block is forgotten first, since another thread may get its address at once. If realloc
// fails, the block is recorded again, and from then on belongs to the site of this call.
INTERPOSER void *realloc(void *pointer, size_t size) {
    size_t old_size = block_release(pointer);
    bool wanted = block_is_wanted(size, CALLER);
    if (!old_size && !wanted)
        return next()->realloc(pointer, size);
    void *moved = next()->realloc(pointer, size);
    if (!moved && size && old_size)
        block_noted(pointer, old_size);
    return wanted ? block_noted(moved, size) : moved;
}

INTERPOSER void free(void *pointer) {
    block_release(pointer);
    next()->free(pointer);
}

INTERPOSER int malloc_trim(size_t pad) {
    if (host_is_recording())
        host_before_discard(HOST_ANY_AMOUNT);
    return next()->malloc_trim(pad);
}

// The malloc family. A block that is not to be recorded goes straight on to the next definition,
// and leaves no frame of the shim's on the stack.
#include "libc/block.h"
#include "libc/next.h"

#include <malloc.h>
#include <stdlib.h>

INTERPOSER void *malloc(size_t size) {
    return block_is_wanted(size, CALLER) ? block_noted(next()->malloc(size), size)
                                         : next()->malloc(size);
}

// If the product overflows, there is no block.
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

// The old block is forgotten first, since another thread may get its address at once.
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

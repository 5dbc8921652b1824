// The malloc family. A block that is not to be recorded goes straight on to the next definition,
// and leaves no frame of the shim's on the stack.
#include "host/next.h"
#include "runtime/rss/host.h"
#include "runtime/rss/samples.h"
#include "runtime/rss/watched.h"

#include <malloc.h>
#include <stdlib.h>

static THREAD_LOCAL struct sampler sampler;

NOINLINE static bool confirm(size_t size, const void *caller) {
    static atomic_uint threads;
    static THREAD_LOCAL unsigned seed;
    if (!seed)
        seed = ++threads;
    return (size >= WATCHED_LEAST_BYTES || samples_confirm(&sampler, seed)) &&
           !host_ignores(caller);
}

static inline bool is_wanted(size_t size, const void *caller) {
    return host_is_recording() &&
           UNLIKELY(size >= WATCHED_LEAST_BYTES || samples_due(&sampler, size)) &&
           confirm(size, caller);
}

static void *noted(void *pointer, size_t size) {
    if (pointer)
        host_note_block(pointer, size);
    return pointer;
}

// Returns the block's size if it was recorded.
static inline size_t release(void *pointer) {
    return UNLIKELY(host_may_have(pointer)) && pointer ? host_release_block(pointer) : 0;
}

INTERPOSER void *malloc(size_t size) {
    return is_wanted(size, CALLER) ? noted(next()->malloc(size), size) : next()->malloc(size);
}

// If the product overflows, there is no block.
INTERPOSER void *calloc(size_t count, size_t size) {
    return is_wanted(count * size, CALLER) ? noted(next()->calloc(count, size), count * size)
                                           : next()->calloc(count, size);
}

INTERPOSER void *aligned_alloc(size_t alignment, size_t size) {
    return is_wanted(size, CALLER) ? noted(next()->aligned_alloc(alignment, size), size)
                                   : next()->aligned_alloc(alignment, size);
}

INTERPOSER void *memalign(size_t alignment, size_t size) {
    return is_wanted(size, CALLER) ? noted(next()->memalign(alignment, size), size)
                                   : next()->memalign(alignment, size);
}

INTERPOSER void *valloc(size_t size) {
    return is_wanted(size, CALLER) ? noted(next()->valloc(size), size) : next()->valloc(size);
}

INTERPOSER void *pvalloc(size_t size) {
    return is_wanted(size, CALLER) ? noted(next()->pvalloc(size), size) : next()->pvalloc(size);
}

INTERPOSER int posix_memalign(void **out, size_t alignment, size_t size) {
    if (!is_wanted(size, CALLER))
        return next()->posix_memalign(out, alignment, size);
    int error = next()->posix_memalign(out, alignment, size);
    if (!error)
        noted(*out, size);
    return error;
}

// The old block is forgotten first, since another thread may get its address at once.
INTERPOSER void *realloc(void *pointer, size_t size) {
    size_t old_size = release(pointer);
    bool wanted = is_wanted(size, CALLER);
    if (!old_size && !wanted)
        return next()->realloc(pointer, size);
    void *moved = next()->realloc(pointer, size);
    if (!moved && size && old_size)
        noted(pointer, old_size);
    return wanted ? noted(moved, size) : moved;
}

INTERPOSER void free(void *pointer) {
    release(pointer);
    next()->free(pointer);
}

INTERPOSER int malloc_trim(size_t pad) {
    if (host_is_recording())
        host_before_discard(HOST_ANY_AMOUNT);
    return next()->malloc_trim(pad);
}

// `naive`: no caching, straight to the program's own malloc, with an atomic count of bytes used.
#include "preload/alloc/allocator.h"

#include <stdlib.h>

static void *naive_alloc(struct heap *heap, struct heap_local *local, size_t size,
                         size_t alignment) {
    void *block;
    if (posix_memalign(&block, alignment, size + !size) != 0)
        return NULL;
    pages_count_held(&heap->arena.pages, (int64_t)size);
    return block;
}

static bool naive_free(struct heap *heap, struct heap_local *local, void *block, size_t size,
                       size_t alignment) {
    free(block);
    pages_count_held(&heap->arena.pages, -(int64_t)size);
    return true;
}

const struct allocator naive_allocator = {.alloc = naive_alloc, .free = naive_free};

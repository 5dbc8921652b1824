// `jemalloc`: straight to the scope's arena, through a small per-thread cache.
#include "preload/alloc/allocator.h"

static void *jemalloc_alloc(struct heap *heap, struct heap_local *local, size_t size,
                            size_t alignment) {
    return arena_alloc(&heap->arena, local ? &local->arena : NULL, size, alignment);
}

static bool jemalloc_free(struct heap *heap, struct heap_local *local, void *block, size_t size,
                          size_t alignment) {
    arena_free(&heap->arena, local ? &local->arena : NULL, block, size, alignment);
    return true;
}

const struct allocator jemalloc_allocator = {.alloc = jemalloc_alloc, .free = jemalloc_free};

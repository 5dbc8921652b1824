// `bump`: each thread advances a pointer through a chunk, and the chunk resets when its count of
// live blocks returns to zero. Freed blocks also pop off the top, since an outer or stranded block
// can keep the count above zero for ever.
//
// local->first is the current chunk and local->second a spare. The last block of a retired chunk
// releases it.
#include "alloc/bump.h"

static bool bumped(size_t size, size_t alignment) {
    return size < BUMP_LIMIT && alignment <= PAGE_BYTES;
}

static void reset(struct bump_chunk *chunk) {
    *chunk = (struct bump_chunk){.cursor = (char *)(chunk + 1)};
}

static void release(struct heap *heap, void **chunk) {
    if (*chunk)
        arena_free(&heap->arena, NULL, *chunk, BUMP_CHUNK_BYTES, PAGE_BYTES);
    *chunk = NULL;
}

static void *bump_alloc(struct heap *heap, struct heap_local *local, size_t size,
                        size_t alignment) {
    if (!bumped(size, alignment))
        return arena_alloc(&heap->arena, NULL, size, alignment);
    void *block = bump_push(local, size, alignment);
    if (block)
        return block;
    struct bump_chunk *full = local->first;
    struct bump_chunk *chunk = local->second
                                   ? local->second
                                   : arena_alloc(&heap->arena, NULL, BUMP_CHUNK_BYTES, PAGE_BYTES);
    if (!chunk)
        return NULL;
    if (full)
        full->retired = true;
    reset(chunk);
    local->first = chunk;
    local->second = NULL;
    return bump_push(local, size, alignment);
}

static bool bump_free(struct heap *heap, struct heap_local *local, void *block, size_t size,
                      size_t alignment) {
    if (!bumped(size, alignment)) {
        arena_free(&heap->arena, NULL, block, size, alignment);
        return true;
    }
    struct bump_header *header = (struct bump_header *)block - 1;
    struct bump_chunk *chunk = header->chunk;
    if (--chunk->live) {
        header->freed = true;
        for (header = chunk->top; header->freed; header = header->below)
            chunk->cursor = header->start;
        chunk->top = header;
    } else if (chunk->retired) {
        release(heap, &local->second);
        local->second = chunk;
    } else {
        reset(chunk);
    }
    return true;
}

static void bump_reclaim(struct heap *heap, struct heap_local *local) {
    const struct bump_chunk *current = local->first;
    release(heap, &local->second);
    if (current && !current->live)
        release(heap, &local->first);
}

const struct allocator bump_allocator = {
    .per_thread = true, .alloc = bump_alloc, .free = bump_free, .reclaim = bump_reclaim};

// `bump`: each thread advances a pointer through a chunk, and the chunk resets when its count of
// live blocks returns to zero. Freed blocks also pop off the top, since one long-lived or leaked
// block can keep the count above zero for ever.
//
// local->first is the current chunk and local->second a spare. A retired chunk becomes the spare
// when its last block is freed. heap->shared lists the chunks in which ended threads leaked blocks;
// other threads adopt those, and allocate above the leaked blocks.
#include "preload/alloc/bump.h"

#include "common/base/debug.h"
#include "preload/alloc/pages.h"

static bool bumped(size_t size, size_t alignment) {
    return size < BUMP_LIMIT && alignment <= MIN_PAGE_BYTES;
}

static void reset(struct bump_chunk *chunk) {
    *chunk = (struct bump_chunk){.cursor = (char *)(chunk + 1)};
}

static void release(struct heap *heap, void **chunk) {
    if (*chunk)
        arena_free(&heap->arena, NULL, *chunk, BUMP_CHUNK_BYTES, MIN_PAGE_BYTES);
    *chunk = NULL;
}

static struct bump_chunk *adopt(struct heap *heap) {
    heap_lock();
    struct bump_chunk *chunk = heap->shared;
    if (chunk)
        heap->shared = chunk->next_abandoned;
    heap_unlock();
    return chunk;
}

static struct bump_chunk *next_chunk(struct heap *heap, struct heap_local *local) {
    struct bump_chunk *chunk = local->second ? NULL : adopt(heap);
    if (chunk)
        return chunk;
    chunk = local->second ? local->second
                          : arena_alloc(&heap->arena, NULL, BUMP_CHUNK_BYTES, MIN_PAGE_BYTES);
    local->second = NULL;
    if (chunk)
        reset(chunk);
    return chunk;
}

static void *bump_alloc(struct heap *heap, struct heap_local *local, size_t size,
                        size_t alignment) {
    if (!bumped(size, alignment))
        return arena_alloc(&heap->arena, NULL, size, alignment);
    void *block;
    while (!(block = bump_push(local, size, alignment))) {
        struct bump_chunk *full = local->first;
        struct bump_chunk *chunk = next_chunk(heap, local);
        if (!chunk)
            return NULL;
        if (full)
            full->retired = true;
        local->first = chunk;
    }
    return block;
}

static bool bump_free(struct heap *heap, struct heap_local *local, void *block, size_t size,
                      size_t alignment) {
    if (!bumped(size, alignment)) {
        arena_free(&heap->arena, NULL, block, size, alignment);
        return true;
    }
    struct bump_header *header = (struct bump_header *)block - 1;
    struct bump_chunk *chunk = header->chunk;
    DEBUG_ASSERT(!header->freed && chunk->live > 0);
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

static void bump_abandon(struct heap *heap, struct heap_local *local) {
    struct bump_chunk *chunk = local->first;
    if (!chunk)
        return;
    pages_discard(chunk->cursor, (size_t)((char *)chunk + BUMP_CHUNK_BYTES - chunk->cursor));
    heap_lock();
    chunk->next_abandoned = heap->shared;
    heap->shared = chunk;
    heap_unlock();
    local->first = NULL;
}

const struct allocator bump_allocator = {
    .alloc = bump_alloc, .free = bump_free, .reclaim = bump_reclaim, .abandon = bump_abandon};

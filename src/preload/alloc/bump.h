// The common cases of `bump`, inline and free of calls, for the workspace hooks. When one of them
// fails, the allocator's methods do the work.
#pragma once

#include "preload/alloc/allocator.h"

#define BUMP_CHUNK_BYTES (512 * KIB)

// Larger blocks come straight from the arena, so that threads share them.
#define BUMP_LIMIT (256 * KIB)

struct bump_chunk {
    char *cursor;
    struct bump_header *top;
    size_t live;
    bool retired; // it filled up, and only its blocks still point to it
    struct bump_chunk *next_abandoned;
};

// Sits just before its block.
struct bump_header {
    struct bump_chunk *chunk;
    struct bump_header *below;
    char *start; // the cursor before this block
    bool freed;
};

// `size` is below BUMP_LIMIT and `alignment` at most 4 KiB. NULL if the chunk has no room.
static inline void *bump_push(const struct heap_local *local, size_t size, size_t alignment) {
    struct bump_chunk *chunk = local->first;
    if (UNLIKELY(!chunk))
        return NULL;
    char *block =
        (char *)round_up((uintptr_t)chunk->cursor + sizeof(struct bump_header), alignment);
    if (UNLIKELY(block + size >= (char *)chunk + BUMP_CHUNK_BYTES))
        return NULL;
    struct bump_header *header = (struct bump_header *)block - 1;
    *header = (struct bump_header){.chunk = chunk, .below = chunk->top, .start = chunk->cursor};
    chunk->top = header;
    chunk->cursor = block + size;
    chunk->live++;
    return block;
}

// Frees a block from bump_push if that only takes moving the cursor back.
static inline bool bump_pop(void *block) {
    const struct bump_header *header = (const struct bump_header *)block - 1;
    struct bump_chunk *chunk = header->chunk;
    if (UNLIKELY(chunk->top != header || (header->below ? header->below->freed : chunk->retired)))
        return false;
    chunk->cursor = header->start;
    chunk->top = header->below;
    chunk->live--;
    return true;
}

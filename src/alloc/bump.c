// `bump`: each thread advances a pointer through a chunk, and the chunk resets when its count of
// live blocks returns to zero. Freed blocks also pop off the top, since an outer or stranded block
// can keep the count above zero for ever.
//
// local->first is the current chunk and local->second a spare. A chunk that filled up is known
// only to its blocks, and the last of them releases it.
#include "alloc/allocator.h"

#define CHUNK_BYTES (512 * KIB)

// Larger blocks come straight from the arena, so that threads share them.
#define LARGEST_BUMPED (256 * KIB)

struct chunk {
    char *cursor;
    struct header *top;
    size_t live;
};

// Sits just before its block.
struct header {
    struct chunk *chunk;
    struct header *below;
    char *start; // the cursor before this block
    bool freed;
};

static bool bumped(size_t size, size_t alignment) {
    return size < LARGEST_BUMPED && alignment <= PAGE_BYTES;
}

static void reset(struct chunk *chunk) {
    *chunk = (struct chunk){.cursor = (char *)(chunk + 1)};
}

static void release(struct heap *heap, void **chunk) {
    if (*chunk)
        arena_free(&heap->arena, NULL, *chunk, CHUNK_BYTES, PAGE_BYTES);
    *chunk = NULL;
}

static void *take(struct chunk *chunk, size_t size, size_t alignment) {
    char *block = (char *)round_up((uintptr_t)chunk->cursor + sizeof(struct header), alignment);
    if (UNLIKELY(block + size >= (char *)chunk + CHUNK_BYTES))
        return NULL;
    struct header *header = (struct header *)block - 1;
    *header = (struct header){chunk, chunk->top, chunk->cursor, false};
    chunk->top = header;
    chunk->cursor = block + size;
    chunk->live++;
    return block;
}

NOINLINE static void *alloc_slowly(struct heap *heap, struct heap_local *local, size_t size, size_t alignment) {
    if (!bumped(size, alignment))
        return arena_alloc(&heap->arena, NULL, size, alignment);
    struct chunk *chunk = local->second;
    if (!chunk)
        chunk = arena_alloc(&heap->arena, NULL, CHUNK_BYTES, PAGE_BYTES);
    if (!chunk)
        return NULL;
    reset(chunk);
    local->first = chunk;
    local->second = NULL;
    return take(chunk, size, alignment);
}

static void *bump_alloc(struct heap *heap, struct heap_local *local, size_t size, size_t alignment) {
    void *block = LIKELY(local->first && bumped(size, alignment)) ? take(local->first, size, alignment) : NULL;
    return LIKELY(block) ? block : alloc_slowly(heap, local, size, alignment);
}

NOINLINE static bool keep_as_spare(struct heap *heap, struct heap_local *local, struct chunk *chunk) {
    release(heap, &local->second);
    local->second = chunk;
    return true;
}

NOINLINE static bool free_large(struct heap *heap, void *block, size_t size, size_t alignment) {
    arena_free(&heap->arena, NULL, block, size, alignment);
    return true;
}

static bool bump_free(struct heap *heap, struct heap_local *local, void *block, size_t size, size_t alignment) {
    if (UNLIKELY(!bumped(size, alignment)))
        return free_large(heap, block, size, alignment);
    struct header *header = (struct header *)block - 1;
    struct chunk *chunk = header->chunk;
    if (--chunk->live == 0) {
        reset(chunk);
        return LIKELY(chunk == local->first) || keep_as_spare(heap, local, chunk);
    }
    header->freed = true;
    for (header = chunk->top; header->freed; header = header->below)
        chunk->cursor = header->start;
    chunk->top = header;
    return true;
}

static void bump_reclaim(struct heap *heap, struct heap_local *local) {
    const struct chunk *current = local->first;
    release(heap, &local->second);
    if (current && !current->live)
        release(heap, &local->first);
}

const struct allocator bump_allocator = {
    .per_thread = true, .alloc = bump_alloc, .free = bump_free, .reclaim = bump_reclaim};

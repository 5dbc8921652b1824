// `pool`: each thread keeps its freed blocks whole, and reuses the smallest that fits and has the
// same alignment. Sizes round up to 4 KiB, as in TVM's own pool.
//
// local->first lists the busy blocks, newest first, and local->second the idle ones by size.
#include "preload/alloc/allocator.h"

struct entry {
    void *next;
    void *block;
    size_t size, alignment;
};

static struct entry *unlink_entry(void **link) {
    struct entry *entry = *link;
    *link = entry->next;
    return entry;
}

static void link_entry(void **link, struct entry *entry) {
    entry->next = *link;
    *link = entry;
}

static void destroy(struct heap *heap, struct entry *entry) {
    if (entry->block)
        arena_free(&heap->arena, NULL, entry->block, entry->size, entry->alignment);
    arena_free(&heap->arena, NULL, entry, sizeof *entry, _Alignof(struct entry));
}

static struct entry *create(struct heap *heap, size_t size, size_t alignment) {
    struct entry *entry = arena_alloc(&heap->arena, NULL, sizeof *entry, _Alignof(struct entry));
    if (!entry)
        return NULL;
    *entry = (struct entry){.block = arena_alloc(&heap->arena, NULL, size, alignment),
                            .size = size,
                            .alignment = alignment};
    if (entry->block)
        return entry;
    destroy(heap, entry);
    return NULL;
}

static void *pool_alloc(struct heap *heap, struct heap_local *local, size_t size,
                        size_t alignment) {
    if (size > SIZE_MAX / 2)
        return NULL;
    size = round_up(size + !size, MIN_PAGE_BYTES);
    void **too_small = NULL;
    struct entry *entry;
    void **link = &local->second;
    for (; (entry = *link); link = &entry->next) {
        if (entry->alignment != alignment)
            continue;
        if (entry->size >= size)
            break;
        too_small = link;
    }
    // A new block replaces the largest that was too small, so rising sizes do not pile up.
    if (!entry && too_small)
        destroy(heap, unlink_entry(too_small));
    entry = entry ? unlink_entry(link) : create(heap, size, alignment);
    if (!entry)
        return NULL;
    link_entry(&local->first, entry);
    return entry->block;
}

static bool pool_free(struct heap *heap, struct heap_local *local, void *block, size_t size,
                      size_t alignment) {
    struct entry *entry;
    void **link = &local->first;
    while ((entry = *link) && entry->block != block)
        link = &entry->next;
    if (!entry)
        return false;
    unlink_entry(link);
    struct entry *idle;
    for (link = &local->second; (idle = *link) && idle->size < entry->size;)
        link = &idle->next;
    link_entry(link, entry);
    return true;
}

static void pool_reclaim(struct heap *heap, struct heap_local *local) {
    while (local->second)
        destroy(heap, unlink_entry(&local->second));
}

const struct allocator pool_allocator = {
    .alloc = pool_alloc, .free = pool_free, .reclaim = pool_reclaim};

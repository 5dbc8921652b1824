// Picks a heap's allocator, and calls it.
#include "preload/alloc/heap.h"

#include "common/os/lock.h"
#include "preload/alloc/isolation.h"
#include "preload/alloc/purge.h"
#include "preload/alloc/room.h"

bool heap_create(struct heap *heap, enum allocator_kind kind) {
    static const struct allocator *const allocators[ALLOCATOR_KINDS] = {
        [ALLOCATOR_JEMALLOC] = &jemalloc_allocator, [ALLOCATOR_BUMP] = &bump_allocator,
        [ALLOCATOR_NAIVE] = &naive_allocator,       [ALLOCATOR_POOL] = &pool_allocator,
        [ALLOCATOR_SPLIT] = &split_allocator,
    };
    heap->allocator = allocators[kind];
    if (!allocator_specs[kind].has_arena)
        return heap->allocator != NULL;
    if (room_check() || !arena_create(&heap->arena))
        return false;
    purge_add_heap(heap);
    return true;
}

bool heap_is_open(const struct heap *heap) {
    return LIKELY(!room_shortage()) || !heap_has_arena(heap);
}

void *heap_alloc(struct heap *heap, struct heap_local *local, size_t size, size_t alignment,
                 bool kept) {
    ASSERT_UNLOCKED(); // `naive` calls the program's malloc
    DEBUG_ASSERT(alignment >= sizeof(void *) && !(alignment & (alignment - 1)));
    lock_busy++;
    void *block = NULL;
    if (UNLIKELY(!kept && !purge_may_keep(size)) && heap_has_arena(heap))
        block = pages_map_block(&heap->arena.pages, size, alignment);
    if (LIKELY(!block))
        block = heap->allocator->alloc(heap, local, size, alignment);
    if (LIKELY(heap_has_arena(heap))) {
        if (kept)
            purge_note_pooled(heap);
        purge_if_due(heap);
    }
    lock_busy--;
    DEBUG_ASSERT((uintptr_t)block % alignment == 0);
    return block;
}

bool heap_free(struct heap *heap, struct heap_local *local, void *block, size_t size,
               size_t alignment) {
    ASSERT_UNLOCKED();
    lock_busy++;
    bool known = (UNLIKELY(size >= PURGE_LEAST_UNMAPPED) && heap->arena.pages.mapped &&
                  pages_unmap_block(&heap->arena.pages, block, size)) ||
                 heap->allocator->free(heap, local, block, size, alignment);
    if (LIKELY(heap_has_arena(heap)))
        purge_if_due(heap);
    lock_busy--;
    return known;
}

void heap_reclaim(struct heap *heap, struct heap_local *local) {
    if (heap->allocator->reclaim)
        heap->allocator->reclaim(heap, local);
    arena_leave(&heap->arena, &local->arena);
}

void heap_abandon(struct heap *heap, struct heap_local *local) {
    if (heap->allocator->abandon)
        heap->allocator->abandon(heap, local);
}

void heap_forget_peak(struct heap *heap) {
    if (!heap_has_arena(heap))
        return;
    lock_busy++;
    heap->pooled_peak = 0;
    purge_if_due(heap);
    lock_busy--;
}

void heap_before_fork(void) {
    heap_lock();
    rank_take(RANK_JEMALLOC);
    isolation_before_fork();
    pages_lock();
}

void heap_after_fork(bool child) {
    pages_unlock();
    isolation_after_fork(child);
    rank_drop(RANK_JEMALLOC);
    heap_unlock();
}

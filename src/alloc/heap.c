// What all heaps share: creation, reclaim and fork.
#include "alloc/allocator.h"

#include "alloc/isolation.h"

bool heap_create(struct heap *heap, enum allocator_kind kind) {
    static const struct allocator *const allocators[ALLOCATOR_KINDS] = {
        [ALLOCATOR_JEMALLOC] = &jemalloc_allocator, [ALLOCATOR_BUMP] = &bump_allocator,
        [ALLOCATOR_NAIVE] = &naive_allocator,       [ALLOCATOR_POOL] = &pool_allocator,
        [ALLOCATOR_SPLIT] = &split_allocator,
    };
    heap->allocator = allocators[kind];
    return heap->allocator && (kind == ALLOCATOR_NAIVE || arena_create(&heap->arena));
}

void heap_reclaim(struct heap *heap, struct heap_local *local) {
    if (heap->allocator->reclaim && (local || !heap->allocator->per_thread))
        heap->allocator->reclaim(heap, local);
    if (local)
        arena_leave(&heap->arena, &local->arena);
}

void heap_before_fork(void) {
    split_lock();
    isolation_before_fork();
}

void heap_after_fork(bool child) {
    isolation_after_fork(child);
    split_unlock();
}

// Calls a heap's allocator, and purges the heap when that is due. The byte counts are read without
// a lock: a race between two threads can only make a purge earlier or later.
#include "preload/alloc/heap.h"

#include "common/os/lock.h"
#include "common/os/spare_stack.h"
#include "preload/alloc/room.h"

#define MIN_SLACK MIB
enum { SLACK_ONE_PART_IN = 32 };

#define NO_CAP UINT64_MAX

static struct heap *heaps[ARENA_MAX];
static atomic_uint heap_count;
static _Atomic uint64_t cap = NO_CAP;
static void (*observer)(void);

// For a heap that has an arena. Not to be called from two threads at once.
static void add_heap(struct heap *heap) {
    DEBUG_ASSERT(heap_count < ARENA_MAX);
    heaps[heap_count] = heap;
    heap_count++;
}

void heap_set_idle_cap(uint64_t bytes) {
    cap = bytes;
}

// Could a freed block of this size, which TVM would not pool, stay in its heap?
static bool may_keep(size_t size) {
    return size < HEAP_MMAP_THRESHOLD || (cap != NO_CAP && size <= cap);
}

void heap_set_purge_observer(void (*before_purge)(void)) {
    observer = before_purge;
}

static size_t used_by(const struct heap *heap) {
    return excess(arena_active(&heap->arena), heap->free);
}

static size_t idle_in(const struct heap *heap) {
    return excess(heap->arena.pages.held, arena_active(&heap->arena)) + heap->dirty;
}

// `only` is a heap, or NULL for all.
static void purge(void *only) {
    ASSERT_MAY_TAKE(RANK_HEAP);
    if (observer)
        observer();
    for (unsigned i = 0, count = heap_count; i < count; i++) {
        if (only && heaps[i] != only)
            continue;
        if (heaps[i]->allocator->trim)
            heaps[i]->allocator->trim(heaps[i]);
        arena_purge(&heaps[i]->arena);
    }
}

void heap_purge_all(void) {
    spare_stack_run(purge, NULL);
}

// Call when the heap has just allocated a block that TVM would pool.
static void note_pooled(struct heap *heap) {
    size_t used = used_by(heap);
    if (used > heap->pooled_peak)
        heap->pooled_peak = used;
}

NOINLINE static void purge_if_over_cap(void) {
    size_t idle = 0;
    for (unsigned i = 0, count = heap_count; i < count; i++)
        idle += idle_in(heaps[i]);
    if (idle > cap)
        heap_purge_all();
}

// Call whenever the heap has changed.
static void purge_if_due(struct heap *heap) {
    if (UNLIKELY(cap != NO_CAP)) {
        purge_if_over_cap();
        return;
    }
    size_t peak = heap->pooled_peak;
    size_t slack = max_u64(peak / SLACK_ONE_PART_IN, MIN_SLACK);
    if (LIKELY(idle_in(heap) <= excess(peak, used_by(heap) + heap->arena.pages.mapped) + slack))
        return;
    heap->purges++;
    spare_stack_run(purge, heap);
}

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
    add_heap(heap);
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
    if (UNLIKELY(!kept && !may_keep(size)) && heap_has_arena(heap))
        block = pages_map_block(&heap->arena.pages, size, alignment);
    if (LIKELY(!block))
        block = heap->allocator->alloc(heap, local, size, alignment);
    if (LIKELY(heap_has_arena(heap))) {
        if (kept)
            note_pooled(heap);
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
    bool known = (UNLIKELY(size >= HEAP_MMAP_THRESHOLD) && heap->arena.pages.mapped &&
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
    arena_before_fork();
    pages_lock();
}

void heap_after_fork(bool child) {
    pages_unlock();
    arena_after_fork(child);
    rank_drop(RANK_JEMALLOC);
    heap_unlock();
}

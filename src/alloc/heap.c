// What all heaps share: creation, reclaim, purging and fork.
#include "alloc/allocator.h"

#include "alloc/idle.h"
#include "alloc/isolation.h"
#include "alloc/pages.h"
#include "alloc/room.h"
#include "os/spare_stack.h"

#include <pthread.h>

atomic_bool heap_wants_upkeep;

static struct heap *heaps[ARENA_MOST]; // those that have an arena
static atomic_uint heap_count;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void heap_lock(void) {
    pthread_mutex_lock(&mutex);
}

void heap_unlock(void) {
    pthread_mutex_unlock(&mutex);
}

bool heap_create(struct heap *heap, enum allocator_kind kind) {
    static const struct allocator *const allocators[ALLOCATOR_KINDS] = {
        [ALLOCATOR_JEMALLOC] = &jemalloc_allocator, [ALLOCATOR_BUMP] = &bump_allocator,
        [ALLOCATOR_NAIVE] = &naive_allocator,       [ALLOCATOR_POOL] = &pool_allocator,
        [ALLOCATOR_SPLIT] = &split_allocator,
    };
    heap->allocator = allocators[kind];
    if (!heap->allocator || kind == ALLOCATOR_NAIVE)
        return heap->allocator != NULL;
    if (room_check() || !arena_create(&heap->arena))
        return false;
    heaps[heap_count] = heap;
    heap_count++;
    return true;
}

bool heap_is_open(const struct heap *heap) {
    return LIKELY(!room_shortage()) || heap->allocator == &naive_allocator;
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

void heap_trim_block(const struct heap *heap, void *block, size_t size, size_t alignment) {
    if (heap->allocator == &jemalloc_allocator)
        arena_trim_block(block, size, alignment);
}

size_t heap_held_unexcused(void) {
    return excess(arena_held_by_all(), arena_excused_in_all());
}

static void purge(void *all) {
    idle_begin_purge();
    for (unsigned i = 0, count = heap_count; i < count; i++) {
        if (!*(bool *)all && arena_excused(&heaps[i]->arena))
            continue;
        if (heaps[i]->allocator->trim)
            heaps[i]->allocator->trim(heaps[i]);
        arena_purge(&heaps[i]->arena);
    }
    idle_end_purge(*(bool *)all ? arena_held_by_all() : heap_held_unexcused());
}

void heap_purge_all(void) {
    spare_stack_run(purge, &(bool){true});
}

void heap_purge_unexcused(void) {
    spare_stack_run(purge, &(bool){false});
}

static void ask_for_sweep(void) {
    if (idle_worth_sweeping(heap_held_unexcused()))
        heap_wants_upkeep = true;
}

void heap_forget_peak(struct heap *heap) {
    if (!heap->arena.replaces_pool)
        return;
    heap->arena.most_used = heap->arena.used;
    idle_note_free();
    ask_for_sweep();
}

void heap_report_use(int64_t change) {
    size_t held = arena_held_by_all();
    if (idle_exceeded(change, held, arena_excused_in_all())) {
        heap_purge_all();
        pages_note_churn(held);
    }
    if (change >= 0)
        return;
    if (idle_has_risen())
        room_check_limits();
    ask_for_sweep();
}

void heap_before_fork(void) {
    heap_lock();
    isolation_before_fork();
    pages_lock();
}

void heap_after_fork(bool child) {
    pages_unlock();
    isolation_after_fork(child);
    heap_unlock();
}

// The counts are read without a lock. A race between two threads can only move a purge.
#include "preload/alloc/purge.h"

#include "common/os/rank.h"
#include "common/os/spare_stack.h"

#define LEAST_SLACK MIB
enum { SLACK_ONE_PART_IN = 32 };

static struct heap *heaps[ARENA_MOST];
static atomic_uint heap_count;
static _Atomic uint64_t cap = PURGE_NO_CAP;
static void (*observer)(void);

void purge_add_heap(struct heap *heap) {
    DEBUG_ASSERT(heap_count < ARENA_MOST);
    heaps[heap_count] = heap;
    heap_count++;
}

void purge_set_cap(uint64_t bytes) {
    cap = bytes;
}

bool purge_may_keep(size_t size) {
    return size < PURGE_LEAST_UNMAPPED || (cap != PURGE_NO_CAP && size <= cap);
}

void purge_set_observer(void (*before_purge)(void)) {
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

void purge_all(void) {
    spare_stack_run(purge, NULL);
}

void purge_note_pooled(struct heap *heap) {
    size_t used = used_by(heap);
    if (used > heap->pooled_peak)
        heap->pooled_peak = used;
}

NOINLINE static void purge_if_over_cap(void) {
    size_t idle = 0;
    for (unsigned i = 0, count = heap_count; i < count; i++)
        idle += idle_in(heaps[i]);
    if (idle > cap)
        purge_all();
}

void purge_if_due(struct heap *heap) {
    if (UNLIKELY(cap != PURGE_NO_CAP)) {
        purge_if_over_cap();
        return;
    }
    size_t peak = heap->pooled_peak;
    size_t slack = max_u64(peak / SLACK_ONE_PART_IN, LEAST_SLACK);
    if (LIKELY(idle_in(heap) <= excess(peak, used_by(heap) + heap->arena.pages.mapped) + slack))
        return;
    heap->purges++;
    spare_stack_run(purge, heap);
}

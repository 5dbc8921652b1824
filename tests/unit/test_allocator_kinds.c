// The behaviour that sets each allocator apart from the others.
#include "common/os/os.h"
#include "harness.h"
#include "preload/alloc/bump.h"
#include "preload/alloc/heap.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

static struct heap heap;
static struct heap_local local;

static void use(enum allocator_kind kind) {
    cr_assert(heap_create(&heap, kind));
}

static char *take(size_t size) {
    char *block = heap_alloc(&heap, &local, size, 128, true);
    cr_assert(block);
    return block;
}

// As for a plain tensor, which TVM would not pool.
static char *take_plain(size_t size) {
    char *block = heap_alloc(&heap, &local, size, 128, false);
    cr_assert(block);
    return block;
}

static bool give(void *block, size_t size) {
    return heap_free(&heap, &local, block, size, 128);
}

static size_t held_after_reclaim(void) {
    heap_reclaim(&heap, &local);
    heap_purge_all();
    return heap_held(&heap);
}

Test(naive, reaches_the_programs_malloc_and_counts_bytes) {
    use(ALLOCATOR_NAIVE);
    char *block = take(1000);
    cr_assert_eq(block, harness_last_malloc);
    cr_assert_eq(heap_held(&heap), 1000);
    give(block, 1000);
    cr_assert_eq(heap_held(&heap), 0);
    harness_fail_call(1); // a cached block would not fail
    cr_assert_null(heap.allocator->alloc(&heap, &local, 1000, 128));
}

Test(pool, picks_the_smallest_block_that_fits) {
    static const size_t sizes[] = {64 * KIB, 8 * KIB, 256 * KIB, 32 * KIB};
    char *blocks[COUNT_OF(sizes)];
    use(ALLOCATOR_POOL);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        blocks[i] = take(sizes[i]);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        cr_assert(give(blocks[i], sizes[i]));
    cr_assert_neq(heap.allocator->alloc(&heap, &local, 8 * KIB, 256), blocks[1],
                  "the alignment must match");
    cr_assert_eq(take(20 * KIB), blocks[3]);
    cr_assert_eq(take(20 * KIB), blocks[0]);
    cr_assert_eq(take(1), blocks[1]);
    cr_assert_eq(take(1), blocks[2]);
}

Test(pool, gives_size_zero_one_page) {
    use(ALLOCATOR_POOL);
    char *block = take(0);
    give(block, 0);
    cr_assert_eq(take(MIN_PAGE_BYTES), block);
}

Test(pool, rejects_an_unknown_pointer) {
    use(ALLOCATOR_POOL);
    char *block = take(100);
    cr_assert_not(give(block + 128, 100));
    cr_assert(give(block, 100));
    cr_assert_not(give(block, 100), "a second free");
}

Test(split, cuts_and_joins_neighbours) {
    use(ALLOCATOR_SPLIT);
    char *blocks[4];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = take(900 * KIB);
    size_t held = heap_held(&heap);
    cr_assert_lt(held, 5 * MIB, "all four come from one chunk");
    give(blocks[0], 900 * KIB);
    give(blocks[2], 900 * KIB);
    give(blocks[1], 900 * KIB);
    cr_assert_eq(take(2600 * KIB), blocks[0]);
    cr_assert_eq(heap_held(&heap), held);
}

static void *give_sixteen(void *blocks) {
    static struct heap_local other;
    for (int i = 0; i < 16; i++)
        heap.allocator->free(&heap, &other, ((void **)blocks)[i], MIB, 128);
    return NULL;
}

Test(split, reclaims_what_another_thread_just_freed) {
    void *blocks[16];
    pthread_t other;
    use(ALLOCATOR_SPLIT);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = take(MIB);
    pthread_create(&other, NULL, give_sixteen, blocks);
    pthread_join(other, NULL);
    cr_assert_geq(heap_held(&heap), 16 * MIB, "they wait on the list");
    cr_assert_eq(held_after_reclaim(), 0);
}

Test(bump, resets_when_the_count_returns_to_zero) {
    use(ALLOCATOR_BUMP);
    char *first = take(1000);
    char *second = take(1000);
    cr_assert(second > first && second - first < 1300);
    give(first, 1000);
    char *third = take(1000);
    cr_assert_gt(third, second);
    give(second, 1000);
    give(third, 1000);
    cr_assert_eq(take(1000), first);
}

Test(bump, pops_freed_blocks_above_a_stranded_one) {
    use(ALLOCATOR_BUMP);
    take(1000);
    char *lower = take(1000);
    char *upper = take(1000);
    give(lower, 1000);
    give(upper, 1000);
    cr_assert_eq(take(1000), lower);
}

// Constant time, shown without a clock: an operation may not even read the blocks that lie below.
Test(bump, never_visits_older_blocks) {
    enum { OLDER = 2000 };
    use(ALLOCATOR_BUMP);
    char *older[OLDER];
    for (int i = 0; i < OLDER; i++)
        older[i] = take(64);
    for (int i = 1; i < OLDER - 1; i++)
        memset(older[i] - sizeof(struct bump_header), 0xff, sizeof(struct bump_header));
    char *top = take(64);
    give(top, 64);
    give(older[0], 64);
    cr_assert_eq(take(64), top);
}

Test(bump, stays_bounded_when_blocks_leave_in_order_of_arrival) {
    use(ALLOCATOR_BUMP);
    char *previous = take(100 * KIB);
    for (int i = 0; i < 10000; i++) {
        char *next = take(100 * KIB);
        give(previous, 100 * KIB);
        previous = next;
    }
    cr_assert_leq(heap_held(&heap), 4 * BUMP_CHUNK_BYTES);
    give(previous, 100 * KIB);
    cr_assert_eq(held_after_reclaim(), 0);
}

Test(jemalloc, keeps_a_large_block_for_the_next_round) {
    use(ALLOCATOR_JEMALLOC);
    give(take(64 * MIB), 64 * MIB);
    cr_assert_geq(heap_held(&heap), 64 * MIB);
    cr_assert_eq(held_after_reclaim(), 0);
}

Test(jemalloc, holds_little_more_than_the_peak_as_sizes_rise) {
    use(ALLOCATOR_JEMALLOC);
    for (size_t size = MIB; size <= 64 * MIB; size += 100 * KIB) {
        char *block = take(size);
        cr_assert_leq(heap_held(&heap), size * 3 / 2 + 4 * MIB, "at %zu", size);
        give(block, size);
    }
}

Test(jemalloc, obeys_a_fixed_cap) {
    use(ALLOCATOR_JEMALLOC);
    heap_set_idle_cap(MIB);
    for (int i = 0; i < 3; i++) {
        give(take(8 * MIB), 8 * MIB);
        cr_assert_eq(heap_held(&heap), 0);
    }
}

Test(jemalloc, keeps_all_thread_caches_small_together) {
    enum { THREADS = 200, SIZES = 16 };
    static struct heap_local locals[THREADS];
    use(ALLOCATOR_JEMALLOC);
    for (size_t i = 0; i < THREADS; i++) {
        void *blocks[SIZES];
        for (size_t k = 0; k < SIZES; k++)
            blocks[k] = heap.allocator->alloc(&heap, &locals[i], (k + 1) * KIB, 64);
        for (size_t k = 0; k < SIZES; k++)
            heap.allocator->free(&heap, &locals[i], blocks[k], (k + 1) * KIB, 64);
    }
    heap_purge_all();
    cr_assert_lt(heap_held(&heap), 3 * MIB, "of %d MiB that were freed", THREADS * 136 / 1024);
}

static size_t resident_bytes(const char *start, size_t size) {
    static unsigned char pages[64 * MIB / MIN_PAGE_BYTES];
    size_t count = 0;
    cr_assert_eq(mincore((void *)os_round_up_to_page((uintptr_t)start), size, pages), 0);
    for (size_t i = 0; i < size / os_page_bytes(); i++)
        count += pages[i] & 1;
    return count * os_page_bytes();
}

Test(split, gives_back_free_pages_between_live_blocks) {
    enum { COUNT = 640, SIZE = 100 * KIB };
    char *blocks[COUNT];
    use(ALLOCATOR_SPLIT);
    for (size_t i = 0; i < COUNT; i++)
        blocks[i] = memset(take_plain(SIZE), 1, SIZE);
    for (size_t i = 0; i < COUNT; i++)
        if (i % 8)
            give(blocks[i], SIZE);
    size_t resident = 0;
    for (size_t i = 0; i < COUNT; i++)
        if (i % 8)
            resident += resident_bytes(blocks[i], 64 * KIB);
    cr_assert_leq(resident, 4 * MIB, "of 35 MiB");
}

static void keeps_only_what_tvm_would_pool(enum allocator_kind kind) {
    enum { COUNT = 4096, SIZE = 16 * KIB };
    static char *blocks[COUNT];
    use(kind);
    give(memset(take_plain(64 * MIB), 1, 64 * MIB), 64 * MIB);
    cr_assert_eq(heap_held(&heap), 0);
    for (size_t i = 0; i < COUNT; i++)
        blocks[i] = take_plain(SIZE);
    for (size_t i = 0; i < COUNT; i++)
        give(blocks[i], SIZE);
    cr_assert_leq(heap_held(&heap), 4 * MIB);

    give(memset(take(64 * MIB), 1, 64 * MIB), 64 * MIB);
    size_t pooled = heap_held(&heap);
    cr_assert_geq(pooled, 64 * MIB);
    char *plain = take_plain(128 * KIB);
    cr_assert_eq(resident_bytes(plain, 128 * KIB), 0, "its pages are new");
    give(plain, 128 * KIB);
    cr_assert_eq(heap_held(&heap), pooled);
    heap_forget_peak(&heap);
    cr_assert_lt(heap_held(&heap), MIB);
}

Test(jemalloc, keeps_only_what_tvm_would_pool) {
    keeps_only_what_tvm_would_pool(ALLOCATOR_JEMALLOC);
}

Test(split, keeps_only_what_tvm_would_pool) {
    keeps_only_what_tvm_would_pool(ALLOCATOR_SPLIT);
}

Test(jemalloc, keeps_a_plain_tensor_under_a_fixed_cap) {
    use(ALLOCATOR_JEMALLOC);
    heap_set_idle_cap(64 * MIB);
    give(take_plain(8 * MIB), 8 * MIB);
    cr_assert_eq(heap_held(&heap), 8 * MIB);
    give(take_plain(65 * MIB), 65 * MIB);
    cr_assert_eq(heap_held(&heap), 8 * MIB);
}

Test(pages, growth_is_measured_from_the_minimum) {
    use(ALLOCATOR_JEMALLOC);
    char *old = take_plain(8 * MIB);
    pages_reset_growth();
    give(old, 8 * MIB);
    char *first = take_plain(3 * MIB);
    take_plain(2 * MIB);
    cr_assert_eq(pages_growth(), 5 * MIB);
    give(first, 3 * MIB);
    cr_assert_eq(pages_growth(), 2 * MIB);
}

// `split`: cuts blocks out of large chunks and joins free neighbours again. A free from another
// thread takes no lock: it waits on a list that the next allocation or purge drains.
//
// A chunk is a run of blocks, each behind a header, that ends in a header of size 0.
#include "preload/alloc/allocator.h"

#include "common/os/lock.h"
#include "common/os/os.h"
#include "preload/alloc/pages.h"

#define CHUNK_BYTES (4 * MIB)

enum { UNIT = 64, BINS_PER_DOUBLING = 4, BINS = 64 * BINS_PER_DOUBLING, MAX_PROBES = 8 };

struct block {
    _Alignas(UNIT) size_t size;    // with this header
    size_t size_below;             // 0 for the first of a chunk
    struct block *next, *previous; // in a bin, or on the waiting list
    const struct heap_local *owner;
    bool free;
    char *dirty_start, *dirty_end; // the part of a free block that may be resident
};

_Static_assert(sizeof(struct block) == UNIT, "a header takes one unit");

// heap_lock guards the bins and the headers.
struct bins {
    struct heap *heap;
    struct block *first[BINS];
    uint64_t filled[BINS / 64];
    struct block *_Atomic waiting;
};

static struct block *above(struct block *block) {
    return (struct block *)((char *)block + block->size);
}

static unsigned bin_of(size_t size) {
    unsigned top_bit = 63 - (unsigned)__builtin_clzl(size);
    return top_bit * BINS_PER_DOUBLING + (unsigned)(size >> (top_bit - 2)) % BINS_PER_DOUBLING;
}

static void count_free(struct heap *heap, size_t bytes, size_t dirty) {
    heap->free += bytes;
    heap->dirty += dirty;
}

static size_t dirty_bytes(const struct block *block) {
    return (size_t)(block->dirty_end - block->dirty_start);
}

// Sets the dirty range, clipped to the block.
static void set_dirty(struct block *block, char *start, char *end) {
    block->dirty_start = start > (char *)block ? start : (char *)block;
    block->dirty_end = end < (char *)above(block) ? end : (char *)above(block);
    if (block->dirty_end < block->dirty_start)
        block->dirty_end = block->dirty_start;
}

static void bin_add(struct bins *bins, struct block *block, char *dirty_start, char *dirty_end) {
    ASSERT_HELD(RANK_HEAP);
    DEBUG_ASSERT(!block->free && above(block)->size_below == block->size);
    unsigned bin = bin_of(block->size);
    block->free = true;
    set_dirty(block, dirty_start, dirty_end);
    count_free(bins->heap, block->size, dirty_bytes(block));
    block->previous = NULL;
    block->next = bins->first[bin];
    if (block->next)
        block->next->previous = block;
    bins->first[bin] = block;
    bins->filled[bin / 64] |= (uint64_t)1 << bin % 64;
}

static void bin_remove(struct bins *bins, struct block *block) {
    ASSERT_HELD(RANK_HEAP);
    DEBUG_ASSERT(block->free);
    unsigned bin = bin_of(block->size);
    block->free = false;
    count_free(bins->heap, -block->size, -dirty_bytes(block));
    *(block->previous ? &block->previous->next : &bins->first[bin]) = block->next;
    if (block->next)
        block->next->previous = block->previous;
    if (!bins->first[bin])
        bins->filled[bin / 64] &= ~((uint64_t)1 << bin % 64);
}

static struct block *find_fit(const struct bins *bins, size_t size) {
    unsigned bin = bin_of(size);
    struct block *block = bins->first[bin];
    for (int i = 0; block && i < MAX_PROBES; i++, block = block->next)
        if (block->size >= size)
            return block;
    for (bin++; bin < BINS; bin = (bin / 64 + 1) * 64) {
        uint64_t filled = bins->filled[bin / 64] >> bin % 64;
        if (filled)
            return bins->first[bin + (unsigned)__builtin_ctzl(filled)];
    }
    return NULL;
}

static void resize(struct block *block, size_t size) {
    block->size = size;
    above(block)->size_below = size;
}

// Leaves `size` bytes in `block` and returns the rest.
static struct block *cut(struct block *block, size_t size) {
    size_t rest = block->size - size;
    resize(block, size);
    resize(above(block), rest);
    above(block)->free = false;
    return above(block);
}

static void release(struct bins *bins, struct block *block) {
    struct block *next = above(block);
    struct block *below = (struct block *)((char *)block - block->size_below);
    char *dirty_start = (char *)block;
    char *dirty_end = (char *)next;
    if (next->free) {
        dirty_end = dirty_bytes(next) ? next->dirty_end : dirty_end;
        bin_remove(bins, next);
        resize(block, block->size + next->size);
    }
    if (below->free) {
        dirty_start = dirty_bytes(below) ? below->dirty_start : dirty_start;
        bin_remove(bins, below);
        resize(below, below->size + block->size);
        block = below;
    }
    bin_add(bins, block, dirty_start, dirty_end);
}

static void drain(struct bins *bins) {
    struct block *block = bins->waiting ? atomic_exchange(&bins->waiting, NULL) : NULL;
    while (block) {
        struct block *next = block->next;
        count_free(bins->heap, -block->size, -block->size);
        release(bins, block);
        block = next;
    }
}

static void drop_empty_chunks(struct heap *heap, struct bins *bins) {
    for (unsigned bin = bin_of(CHUNK_BYTES - UNIT); bin < BINS; bin++) {
        for (struct block *block = bins->first[bin], *next; block; block = next) {
            next = block->next;
            if (block->size_below || above(block)->size)
                continue;
            bin_remove(bins, block);
            arena_free(&heap->arena, NULL, block, block->size + UNIT, MIN_PAGE_BYTES);
        }
    }
}

static struct block *add_chunk(struct heap *heap, size_t size) {
    size = nallocx(max_u64(size + UNIT, CHUNK_BYTES), MALLOCX_ALIGN(MIN_PAGE_BYTES));
    struct block *block = size ? arena_alloc(&heap->arena, NULL, size, MIN_PAGE_BYTES) : NULL;
    if (block) {
        *block = (struct block){.size = size - UNIT};
        *above(block) = (struct block){.size_below = block->size};
    }
    return block;
}

static struct block *take(struct heap *heap, struct bins *bins, size_t size, size_t alignment) {
    size_t padded = size + excess(alignment, UNIT);
    drain(bins);
    struct block *block = find_fit(bins, padded);
    if (block) {
        bin_remove(bins, block);
    } else {
        drop_empty_chunks(heap, bins);
        block = add_chunk(heap, padded);
        if (!block)
            return NULL;
    }
    char *dirty_start = block->dirty_start;
    char *dirty_end = block->dirty_end;
    size_t gap = round_up((uintptr_t)(block + 1), alignment) - (uintptr_t)(block + 1);
    if (gap) {
        struct block *leading = block;
        block = cut(leading, gap);
        bin_add(bins, leading, dirty_start, dirty_end);
    }
    if (block->size > size)
        bin_add(bins, cut(block, size), dirty_start, dirty_end);
    return block;
}

static size_t size_with_header(size_t size) {
    return UNIT + round_up(size + !size, UNIT);
}

static void *split_alloc(struct heap *heap, struct heap_local *local, size_t size,
                         size_t alignment) {
    if (size > SIZE_MAX / 4 || alignment > SIZE_MAX / 4)
        return NULL;
    heap_lock();
    if (!heap->shared && (heap->shared = os_map(sizeof(struct bins))))
        ((struct bins *)heap->shared)->heap = heap;
    struct block *block =
        heap->shared ? take(heap, heap->shared, size_with_header(size), alignment) : NULL;
    heap_unlock();
    if (!block)
        return NULL;
    block->owner = local;
    return block + 1;
}

static bool split_free(struct heap *heap, struct heap_local *local, void *data, size_t size,
                       size_t alignment) {
    struct bins *bins = heap->shared;
    struct block *block = (struct block *)data - 1;
    if (block->owner == local) {
        heap_lock();
        release(bins, block);
        heap_unlock();
    } else {
        count_free(heap, block->size, block->size);
        struct block *first = bins->waiting;
        do
            block->next = first;
        while (!atomic_compare_exchange_weak(&bins->waiting, &first, block));
    }
    return true;
}

// One live block keeps its whole chunk, so the free blocks beside it give their pages back.
static void trim_free_blocks(struct bins *bins) {
    for (unsigned bin = 0; bin < BINS; bin++) {
        for (struct block *block = bins->first[bin]; block; block = block->next) {
            if (dirty_bytes(block))
                pages_discard(block + 1, block->size - UNIT);
            count_free(bins->heap, 0, -dirty_bytes(block));
            block->dirty_end = block->dirty_start;
        }
    }
}

static void split_trim(struct heap *heap) {
    heap_lock();
    if (heap->shared) {
        drain(heap->shared);
        drop_empty_chunks(heap, heap->shared);
        trim_free_blocks(heap->shared);
    }
    heap_unlock();
}

const struct allocator split_allocator = {
    .alloc = split_alloc, .free = split_free, .trim = split_trim};

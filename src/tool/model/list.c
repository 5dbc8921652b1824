// Growth by doubling, and a stable sort that needs no second copy of the items.
#include "tool/model/list.h"

#include "tool/model/memory.h"

#include <stdlib.h>
#include <string.h>

static void *item_at(const struct list *list, size_t item_size, size_t index) {
    return (char *)list->items + index * item_size;
}

void *list_extend(struct region *region, struct list *list, size_t item_size, size_t count) {
    uint64_t needed = list->count + count;
    if (needed > list->capacity || !list->items) {
        uint64_t capacity = max_u64(needed, 2 * (uint64_t)list->capacity);
        if (capacity > UINT32_MAX)
            memory_exhausted();
        list->items =
            region_grow(region, list->items, list->capacity * item_size, capacity * item_size);
        list->capacity = (uint32_t)capacity;
    }
    void *added = item_at(list, item_size, list->count);
    list->count = (uint32_t)needed;
    return memset(added, 0, count * item_size);
}

void list_append(struct region *region, struct list *list, size_t item_size, const void *source,
                 size_t count) {
    void *added = list_extend(region, list, item_size, count);
    if (count)
        memcpy(added, source, count * item_size);
}

static int compare_indexes(const void *left, const void *right, void *ranks) {
    uint32_t i = *(const uint32_t *)left;
    uint32_t j = *(const uint32_t *)right;
    const struct list_rank *a = (const struct list_rank *)ranks + i;
    const struct list_rank *b = (const struct list_rank *)ranks + j;
    if (a->first != b->first)
        return a->first > b->first ? -1 : 1;
    if (a->second != b->second)
        return a->second > b->second ? -1 : 1;
    return (i > j) - (i < j);
}

// Moves the item at sources[i] to i, for every i, by following each cycle of moves once.
static void rearrange(struct list *list, size_t item_size, uint32_t *sources) {
    void *lifted = memory_alloc(1, item_size);
    for (uint32_t start = 0; start < list->count; start++) {
        memcpy(lifted, item_at(list, item_size, start), item_size);
        uint32_t hole = start;
        while (sources[hole] != start) {
            uint32_t source = sources[hole];
            memcpy(item_at(list, item_size, hole), item_at(list, item_size, source), item_size);
            sources[hole] = hole;
            hole = source;
        }
        memcpy(item_at(list, item_size, hole), lifted, item_size);
        sources[hole] = hole;
    }
    free(lifted);
}

void list_sort(struct list *list, size_t item_size, list_ranker *ranker, const void *context) {
    struct list_rank *ranks = memory_alloc(list->count, sizeof *ranks);
    uint32_t *sources = memory_alloc(list->count, sizeof *sources);
    for (uint32_t i = 0; i < list->count; i++) {
        ranks[i] = ranker(item_at(list, item_size, i), context);
        sources[i] = i;
    }
    qsort_r(sources, list->count, sizeof *sources, compare_indexes, ranks);
    rearrange(list, item_size, sources);
    free(sources);
    free(ranks);
}

// Growth by doubling, and a stable sort.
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

struct ranked {
    struct list_rank rank;
    uint32_t index; // breaks ties, since qsort is not stable
};

static int compare_ranked(const void *left, const void *right) {
    const struct ranked *a = left;
    const struct ranked *b = right;
    if (a->rank.first != b->rank.first)
        return a->rank.first > b->rank.first ? -1 : 1;
    if (a->rank.second != b->rank.second)
        return a->rank.second > b->rank.second ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

void list_sort(struct list *list, size_t item_size, list_ranker *ranker, const void *context) {
    struct ranked *order = memory_alloc(list->count, sizeof *order);
    char *unsorted = memory_alloc(list->count, item_size);
    for (uint32_t i = 0; i < list->count; i++) {
        order[i] =
            (struct ranked){.rank = ranker(item_at(list, item_size, i), context), .index = i};
        memcpy(unsorted + i * item_size, item_at(list, item_size, i), item_size);
    }
    qsort(order, list->count, sizeof *order, compare_ranked);
    for (uint32_t i = 0; i < list->count; i++)
        memcpy(item_at(list, item_size, i), unsorted + order[i].index * item_size, item_size);
    free(unsorted);
    free(order);
}

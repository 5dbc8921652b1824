// The map is a sorted array. That is fast enough: mappings are few, and adjacent ones are merged.
#include "common/os/ranges.h"

#include "common/base/debug.h"
#include "common/os/os.h"

#include <string.h>

// The index of the first range that ends above `address`, or their count.
static size_t first_above(const struct ranges *ranges, uintptr_t address) {
    size_t low = 0;
    size_t high = ranges->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges->items[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

struct range *ranges_find(const struct ranges *ranges, uintptr_t address) {
    size_t at = first_above(ranges, address);
    return at < ranges->count && ranges->items[at].start <= address ? &ranges->items[at] : NULL;
}

static bool insert(struct ranges *ranges, size_t at, struct range range) {
    if (ranges->count == ranges->capacity &&
        !os_grow_array((void **)&ranges->items, &ranges->capacity, sizeof range))
        return false;
    memmove(&ranges->items[at + 1], &ranges->items[at], (ranges->count++ - at) * sizeof range);
    ranges->items[at] = range;
    return true;
}

static void erase(struct ranges *ranges, size_t at) {
    memmove(&ranges->items[at], &ranges->items[at + 1],
            (--ranges->count - at) * sizeof *ranges->items);
}

static bool joins(const struct range *lower, const struct range *upper) {
    return lower->end == upper->start && lower->value == upper->value;
}

bool ranges_add(struct ranges *ranges, struct range range) {
    size_t at = first_above(ranges, range.start);
    DEBUG_ASSERT(at == ranges->count || ranges->items[at].start >= range.end);
    bool joins_lower = at && joins(&ranges->items[at - 1], &range);
    bool joins_upper = at < ranges->count && joins(&range, &ranges->items[at]);
    if (joins_lower)
        ranges->items[at - 1].end = joins_upper ? ranges->items[at].end : range.end;
    else if (joins_upper)
        ranges->items[at].start = range.start;
    else
        return insert(ranges, at, range);
    if (joins_lower && joins_upper)
        erase(ranges, at);
    return true;
}

void ranges_remove(struct ranges *ranges, uintptr_t start, uintptr_t end,
                   void (*removed)(struct range piece)) {
    size_t at = first_above(ranges, start);
    while (start < end && at < ranges->count && ranges->items[at].start < end) {
        struct range old = ranges->items[at];
        struct range piece = {max_u64(old.start, start), min_u64(old.end, end), old.value};
        if (old.start < start) {
            ranges->items[at++].end = start;
            if (old.end > end && !insert(ranges, at, (struct range){end, old.end, old.value}))
                piece.end = old.end;
        } else if (old.end > end) {
            ranges->items[at].start = end;
        } else {
            erase(ranges, at);
        }
        if (removed)
            removed(piece);
    }
}

// When the table is full, every other slot is dropped and the step doubles. With equal steps each
// value is weighted by how long it lasted, however unevenly the watch sampled.
#include "tool/supervise/watch/history.h"

#include <stdlib.h>
#include <string.h>

#define FIRST_STEP NS_PER_MS

static void thin_out(struct history *history) {
    history->count /= 2;
    history->doublings++;
    for (size_t i = 0; i < history->count; i++)
        history->slots[i] = history->slots[2 * i];
}

void history_note(struct history *history, uint64_t time, uint64_t value) {
    while (history->count * (FIRST_STEP << history->doublings) < time) {
        history->slots[history->count++] = history->latest;
        if (history->count == HISTORY_SLOTS)
            thin_out(history);
    }
    history->latest = value;
}

struct history_range history_between(const struct history *history, uint64_t from, uint64_t to) {
    uint64_t step = FIRST_STEP << history->doublings;
    struct history_range range = {.min = UINT64_MAX};
    for (size_t i = min_u64(from / step, history->count); i <= min_u64(to / step, history->count);
         i++) {
        uint64_t value = i < history->count ? history->slots[i] : history->latest;
        range = (struct history_range){min_u64(range.min, value), max_u64(range.max, value)};
    }
    return range;
}

static int compare_values(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

uint64_t history_later_median(const struct history *history) {
    uint64_t later[HISTORY_SLOTS / 2];
    size_t first = history->count / 2;
    size_t count = history->count - first;
    memcpy(later, history->slots + first, count * sizeof *later);
    qsort(later, count, sizeof *later, compare_values);
    return count ? later[count / 2] : 0;
}

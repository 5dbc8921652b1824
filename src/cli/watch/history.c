// When the table is full, every other slot goes and the step doubles. Equal steps give each value
// the weight of the time for which it held, however unevenly the watch looked.
#include "cli/watch/history.h"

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

// A time series over a run of any length, in a table of fixed size.
#pragma once

#include "common/base/base.h"

enum { HISTORY_SLOTS = 1 << 10 };

// Zero it to begin. Times count from the start of the run.
struct history {
    uint64_t slots[HISTORY_SLOTS]; // the figure at equal steps of time
    size_t count;
    unsigned doublings; // of the step
    uint64_t latest;    // holds until the next is noted
};

// Times must not go back.
void history_note(struct history *history, uint64_t time, uint64_t value);

// The lowest and the highest value from one time to another.
struct history_range {
    uint64_t min, max;
};
struct history_range history_between(const struct history *history, uint64_t from, uint64_t to);

// The time-weighted median of the second half of the series. 0 if it is empty.
uint64_t history_later_median(const struct history *history);

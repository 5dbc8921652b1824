// Tells whether a figure's floor is still rising. The *floor* at a point is the figure's minimum
// from that point on. For 5 9 6 8 7 it is 5 6 6 7 7, so it follows a leak and ignores spikes.
#pragma once

#include "ledger/format/growth.h"

enum { SERIES_ENOUGH_POINTS = 16 };

// A figure at each of the ledger's points of progress.
struct series {
    uint64_t bytes[LEDGER_PROGRESS_POINTS];
};

// The points from `first` to before `end`.
struct series_span {
    size_t first, end;
};

// The smallest rise that counts.
struct series_limits {
    uint64_t any;     // in the last quarter
    uint64_t steady;  // in the last half, or over too few points to tell its kind
    uint64_t smooth;  // the same, if the floor rose at nearly every point
    bool at_any_pace; // otherwise a steady rise that is slowing down is a cache that fills
};

struct series_rise {
    uint64_t bytes; // 0 if the floor is level
    size_t from, to;
    bool was_released; // after `to`
};

// The last point that a rise may reach. Another thread may be in the middle of a call at any point.
// So if there are enough points, the last one only confirms the one before it.
static inline size_t series_last_point(struct series_span span) {
    return span.end - (span.end - span.first < SERIES_ENOUGH_POINTS ? 1 : 2);
}

struct series_rise series_find_rise(const struct series *series, struct series_span span,
                                    struct series_limits limits);

// From any point to a later one.
uint64_t series_largest_fall(const struct series *series, struct series_span span);
uint64_t series_largest_rise(const struct series *series, struct series_span span);

// The size of the usual fall: a quarter of the steps between points fall by at least this much.
uint64_t series_jitter(const struct series *series, struct series_span span);

void series_add(struct series *sum, const struct series *series);

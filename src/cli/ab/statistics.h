// Medians, and whether two sets of measurements really differ.
#pragma once

#include "base/base.h"

enum { STATISTICS_LEAST_RUNS = 3 };

struct summary {
    double median, least, most;
};

// `count` is at least 1.
struct summary statistics_summarize(const double *values, size_t count);

// -1 if `a` is measurably lower than `b`, 1 if higher, else 0. Both have `count` positive values.
// The difference must be at least 3%, at least `least_gap`, and significant at the 0.1% level.
int statistics_compare(const double *a, const double *b, size_t count, double least_gap);

// Medians, and the ratio of two sets of measurements that were taken in pairs.
#pragma once

#include "common/base/base.h"

// Student's t distribution.

// The t that is exceeded, on one side or the other, with probability `risk`. `freedom` is at
// least 1.
double student_critical(double risk, size_t freedom);

enum { STATISTICS_MIN_RUNS = 3, STATISTICS_MAX_RUNS = 1000 };

// Ratios from its inverse up to it are level.
#define STATISTICS_MARGIN 1.03

struct summary {
    double median, min, max;
};

// `count` is at least 1.
struct summary statistics_summarize(const double *values, size_t count);

// From 1 to STATISTICS_MAX_RUNS rounds, in each of which both were measured. All are positive.
struct pairs {
    const double *values, *baseline;
    size_t count;
    double resolution; // the least spread to assume, since runs can agree by chance; above 0
    bool disturbable;  // a stray value may be the machine's doing, and not the program's
};

enum verdict {
    VERDICT_INCONCLUSIVE,
    VERDICT_LEVEL, // the interval lies within the margin
    VERDICT_LOWER, // it does not, and it lies below 1
    VERDICT_HIGHER,
};

struct comparison {
    double ratio;
    double low, high; // NAN with fewer than STATISTICS_MIN_RUNS
    enum verdict verdict;
};

// The interval misses the true ratio with a probability of at most `risk`.
struct comparison statistics_compare(const struct pairs *pairs, double risk);

// For inconclusive pairs: about how many rounds like these would give a verdict. One more than
// STATISTICS_MAX_RUNS if those are too few. From fewer than STATISTICS_MIN_RUNS it
// gives that number.
size_t statistics_runs_needed(const struct pairs *pairs, double risk);

// The risk for each interval, so that more variants bring no more false alarms.
double statistics_risk(size_t comparisons);

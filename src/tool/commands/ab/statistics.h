// Medians, and the ratio of two sets of measurements that were taken in pairs.
#pragma once

#include "common/base/base.h"

enum { STATISTICS_MIN_RUNS = 3, STATISTICS_MAX_RUNS = 1000 };

// A ratio between 1 / STATISTICS_MARGIN and STATISTICS_MARGIN is no measurable difference.
#define STATISTICS_MARGIN 1.03

struct summary {
    double median, min, max;
};

// `count` is at least 1.
struct summary statistics_summarize(const double *values, size_t count);

// A variant and its baseline, both measured in each of 1 to STATISTICS_MAX_RUNS rounds. All values
// are positive.
struct pairs {
    const double *values, *baseline;
    size_t count;
    double resolution; // the minimum spread to assume, since runs can agree by chance; above 0
    bool disturbable;  // other load on the machine can cause outliers
};

enum verdict {
    VERDICT_INCONCLUSIVE,
    VERDICT_LEVEL, // the interval lies within the margin
    VERDICT_LOWER, // it lies below 1, and not within the margin
    VERDICT_HIGHER,
};

struct comparison {
    double ratio;
    double low, high; // NAN with fewer than STATISTICS_MIN_RUNS
    enum verdict verdict;
};

// The interval misses the true ratio with a probability of at most `risk`.
struct comparison statistics_compare(const struct pairs *pairs, double risk);

// For inconclusive pairs: about how many rounds like these would give a verdict. The answer is at
// least STATISTICS_MIN_RUNS, and is STATISTICS_MAX_RUNS + 1 if the maximum would not be enough.
size_t statistics_runs_needed(const struct pairs *pairs, double risk);

// The risk to allow each interval, so that more variants do not bring more false alarms.
double statistics_risk(size_t comparisons);

// The two-sided critical value of Student's t: |t| exceeds it with probability `risk`. `freedom`,
// the degrees of freedom, is at least 1.
double statistics_critical_t(double risk, size_t freedom);

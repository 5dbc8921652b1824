// What `tvmem ab` found: each variant's figures, the verdicts and the warnings.
#pragma once

#include "tool/commands/ab/statistics.h"
#include "tool/commands/ab/variant.h"
#include "tool/model/report.h"

// One metric of one variant.
struct measure {
    bool known; // otherwise the rest is zero
    struct summary summary;
    double ratio; // the median over the baseline's median; NAN if that is 0 or unknown

    bool compared; // with the baseline, round by round; otherwise the rest is zero
    struct comparison paired;
    size_t runs_needed; // for a verdict; 0 unless the comparison is inconclusive
};

// All the metrics of one variant.
struct outcome {
    const struct variant *variant;
    const char *name; // the variant's, as UTF-8
    struct measure measures[METRIC_COUNT];
};

struct result {
    const char *command;
    unsigned runs;
    double confidence; // of each interval
    struct {
        LIST_OF(struct outcome);
    } outcomes;
    struct texts warnings, comparisons;

    // Names of variants, or NULL.
    const char *baseline, *fastest, *smallest, *smallest_steady, *smallest_on_devices;
};

#define RESULT_NOTHING_TO_COMPARE "nothing to compare: fewer than two variants ran"

// The first variant that did not fail is the baseline. The result lives in `region`, and also
// points to the variants.
struct result result_build(struct region *region, const struct variant *variants, size_t count,
                           char **command, unsigned runs);

// False for the baseline, and for a variant that failed.
static inline bool result_is_compared(const struct outcome *outcome) {
    return outcome->measures[METRIC_WALL].compared;
}

// Describes a compared measure, as in "1.52 times faster: ratio 0.658 (0.610 to 0.710)". The caller
// frees the text.
char *result_describe(const struct measure *measure, enum metric metric);

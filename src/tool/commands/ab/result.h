// The outcome of `tvmem ab`: each variant's figures, and the verdict.
#pragma once

#include "tool/commands/ab/statistics.h"
#include "tool/commands/ab/variant.h"
#include "tool/model/list.h"
#include "tool/model/report.h"

// One variant's figures, and how they compare with the baseline's.

struct measure {
    bool known; // otherwise the rest is zero
    struct summary summary;
    double ratio; // of the median to the baseline's; NAN if that is 0

    bool compared; // with the baseline, round by round; otherwise the rest is zero
    struct comparison paired;
    size_t runs_needed; // 0 unless it is inconclusive
};

struct outcome {
    const struct variant *variant;
    const char *name; // the variant's, as UTF-8
    struct measure measures[METRIC_COUNT];
};

struct outcomes {
    LIST_OF(struct outcome);
};

// False for the baseline, and for a variant that failed.
static inline bool outcome_is_compared(const struct outcome *outcome) {
    return outcome->measures[METRIC_WALL].compared;
}

// The words for what `tvmem ab` found.

// As in "1.52 times faster: ratio 0.658 (0.610 to 0.710)". The measure must have been compared.
char *verdict_clause(const struct measure *measure, enum metric metric);

// What the reader of `tvmem ab`'s figures must know before trusting them.

#define RESULT_NOTHING_TO_COMPARE "nothing to compare: fewer than two variants ran"

struct result {
    const char *command;
    unsigned runs;
    double confidence; // of each interval
    struct outcomes outcomes;
    struct texts warnings, comparisons;

    // Names of variants, or NULL.
    const char *baseline, *fastest, *smallest, *smallest_steady, *smallest_on_devices;
};

// The first variant that did not fail is the baseline. The result lives in `region`, and also
// points to the variants.
struct result result_build(struct region *region, const struct variant *variants, size_t count,
                           char **command, unsigned runs);

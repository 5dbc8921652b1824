// The outcome of `tvmem ab`: each variant's figures, and the verdict.
#pragma once

#include "cli/ab/statistics.h"
#include "cli/ab/variant.h"
#include "report/model/report.h"

struct measure {
    bool known; // otherwise the rest is zero
    struct summary summary;
    double ratio; // of the median to the baseline's; NAN if that is 0
};

struct outcome {
    const struct variant *variant;
    const char *name; // the variant's, as UTF-8
    struct measure measures[METRIC_COUNT];
};

struct result {
    const char *command;
    unsigned runs;
    struct {
        LIST_OF(struct outcome);
    } outcomes;
    struct texts warnings, comparisons;
    const char *baseline, *fastest, *smallest; // names of variants, or NULL
};

// The first variant that did not fail is the baseline. The result lives in `region`, and also
// points to the variants.
struct result result_build(struct region *region, const struct variant *variants, size_t count,
                           char **command, unsigned runs);

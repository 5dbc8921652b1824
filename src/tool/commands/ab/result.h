// The outcome of `tvmem ab`: each variant's figures, and the verdict.
#pragma once

#include "tool/commands/ab/outcome.h"
#include "tool/model/report.h"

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

// One variant's figures, and how they compare with the baseline's.
#pragma once

#include "tool/commands/ab/statistics.h"
#include "tool/commands/ab/variant.h"
#include "tool/model/list.h"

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

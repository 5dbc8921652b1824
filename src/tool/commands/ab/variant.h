// One way of running the program in `tvmem ab`, and what its runs measured.
#pragma once

#include "common/base/options.h"
#include "tool/commands/ab/statistics.h"

enum metric {
    METRIC_WALL,
    METRIC_CPU,
    METRIC_FAULTS,
    METRIC_RSS,
    METRIC_STEADY_RSS,
    METRIC_HELD_RATIO,
    METRIC_DEVICE_HELD,
    METRIC_COUNT
};

// What the watch can miss of a run.
enum caveat {
    CAVEAT_UNWATCHED,
    CAVEAT_TOO_SHORT,
    CAVEAT_OUTLIVED,
    CAVEAT_PEAK,
    CAVEAT_STEADY,
    CAVEAT_COUNT
};

struct variant {
    char *name;
    enum allocator_kind data, workspace;
    enum gpu_pool gpu_pool;
    char *library; // a malloc to preload, or NULL
    bool shim;

    bool recorded;              // a ledger gave bytes held and in use
    bool caveats[CAVEAT_COUNT]; // in any measured run
    size_t device_runs;         // in which a device other than the CPU was seen to hold memory
    char *failure;              // set: it is not run again, and never ranked
    size_t runs;
    double values[METRIC_COUNT][STATISTICS_MAX_RUNS];
};

// Fails with the valid forms if `name` is none of them.
void variant_parse(struct variant *variant, const char *name);

// Sets this process's environment for the variant's next run. If that is `observed`, a variant
// without the shim gets one that changes nothing.
void variant_prepare(const struct variant *variant, bool observed);

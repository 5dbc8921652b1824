// What one process had on one device over time, in the form in which a run's are added up.
#pragma once

#include "ledger/read/contents.h"
#include "tool/model/report.h"

// A device's bytes over one stretch of time. Times are the monotonic clock's.
struct run_stretch {
    uint64_t start;
    uint64_t own[GAUGE_COUNT]; // the most that the process had allocated itself
    uint64_t inherited;        // and what it had from a fork
    uint64_t least;            // in use of both together, as seen at the start
};

struct run_stretches {
    LIST_OF(struct run_stretch); // the last one lasts until the end
};

// The report is made from the ledger. The result lives in `region`, and is never empty.
struct run_stretches run_history_of(struct region *region, const struct ledger_contents *ledger,
                                    const struct report *report, size_t device);

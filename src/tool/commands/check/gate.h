// Checks a run against the conditions of `tvmem check`, and prints the verdicts.
#pragma once

#include "tool/formats/text/terminal.h"
#include "tool/model/report.h"

struct tolerance {
    uint64_t bytes;
    double percent;
};

// A run to check, or the baseline, and the file that it came from.
struct gate_input {
    const char *path;
    struct report *report; // its `run` is always filled in
    const char *allocator; // as names_allocator has it
    bool is_baseline;
};

struct gate {
    struct terminal terminal;
    struct maybe_count max_peaks[GAUGE_COUNT], max_rss;
    bool no_leaks, compares_rss;
    struct tolerance tolerance;
};

static inline bool gate_limits_peaks(const struct gate *gate) {
    return gate->max_peaks[GAUGE_IN_USE].known || gate->max_peaks[GAUGE_HELD].known;
}

// Prints a verdict for each condition, and returns the status. `baseline` may be NULL.
int gate_check(const struct gate *gate, const struct gate_input *input,
               const struct gate_input *baseline);

// Combines two statuses. STATUS_EXCEEDED outranks STATUS_ERROR, which outranks STATUS_OK.
int gate_worse(int first_status, int second_status);

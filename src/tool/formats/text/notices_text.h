// What a reader must not miss: bad endings, findings, warnings and advice.
#pragma once

#include "tool/formats/text/terminal.h"
#include "tool/model/report.h"

// For the full report. Each returns whether it printed anything. After `max` findings, only the
// first leak is printed.
bool notices_text_advice(const struct terminal *terminal, const struct report *report);
bool notices_text_findings(const struct terminal *terminal, const struct report *report,
                           size_t max);

// The notices of all the processes of a run, most important first. Processes share a notice only
// if it has the same kind and place in each.
struct notices {
    LIST_OF(struct notice);
    size_t urgent; // so many are bad endings, failures, leaks or warnings
    bool names_pids;
};

// The result lives in `region`. The first process's ending is left to the report's heading.
struct notices notices_text_collect(struct region *region, const struct reports *reports);

// Prints the first `whole` in full, and the first clause of the others up to `shown`. The rest are
// named on one line.
void notices_text_print(const struct terminal *terminal, const struct notices *notices,
                        size_t whole, size_t shown);

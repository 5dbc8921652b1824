// Several processes as one table for a terminal.
#pragma once

#include "tool/formats/text/terminal.h"
#include "tool/model/report.h"

// A row for each report, and a sum. If all are from one run, the sum shows the run's own peaks, and
// large processes that have no report get rows too.
void processes_text_table(const struct terminal *terminal, const struct reports *reports);

// By peak RSS, by TVM's peak on the CPU, or by the most held on the other devices.
enum processes_order { PROCESSES_BY_RSS, PROCESSES_BY_PEAK, PROCESSES_BY_DEVICES };

// The first `max` of a run's processes, from the largest.
void processes_text_largest(const struct terminal *terminal, const struct report_run *run,
                            enum processes_order order, size_t max);

// The largest process, or NULL if the run lists none.
const struct report_process *processes_text_first(const struct report_run *run,
                                                  enum processes_order order);

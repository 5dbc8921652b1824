// Several processes as one table for a terminal.
#pragma once

#include "tool/formats/text/terminal.h"
#include "tool/model/report.h"

// A row for each report and one for their sum. If they are all of one run, the sum is that run's,
// and its large processes without a report have rows too.
void processes_text_table(const struct terminal *terminal, const struct reports *reports);

// The peak is TVM's on the CPU. On the other devices it is the most held that counts.
enum processes_order { PROCESSES_BY_RSS, PROCESSES_BY_PEAK, PROCESSES_BY_DEVICES };

// The first `max` of a run's processes, from the largest.
void processes_text_largest(const struct terminal *terminal, const struct report_run *run,
                            enum processes_order order, size_t max);

// As in that table; NULL if the run lists none.
const struct report_process *processes_text_first(const struct report_run *run,
                                                  enum processes_order order);

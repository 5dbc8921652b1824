// TVM's own figures for a terminal: at its peak, at the end, and by scope.
#pragma once

#include "tool/formats/text/terminal.h"
#include "tool/model/report.h"

// One line on a device's peak, with `remark` at its end. `device` is as for report_device_at.
void totals_text_peak(const struct terminal *terminal, const struct report *report, size_t device,
                      const char *remark);

// One line on the CPU's memory at the end.
void totals_text_end(const struct terminal *terminal, const struct report *report);

// Both lines for each device, or else why TVM had no memory.
void totals_text_lines(const struct terminal *terminal, const struct report *report);

void totals_text_scopes(const struct terminal *terminal, const struct report *report);

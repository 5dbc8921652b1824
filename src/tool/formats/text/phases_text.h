// A process's phases, for a terminal.
#pragma once

#include "tool/formats/text/terminal.h"
#include "tool/model/report.h"

// A row for each, up to `max`. Nothing for a process that had just one.
void phases_text_table(const struct terminal *terminal, const struct report *report, size_t max);

// What the report is of, if that is one phase.
void phases_text_heading(const struct terminal *terminal, const struct report *report);

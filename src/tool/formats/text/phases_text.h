// A process's phases, for a terminal.
#pragma once

#include "tool/formats/text/terminal.h"
#include "tool/model/report.h"

// A row for each phase, up to `max`. Prints nothing if there is only one.
void phases_text_table(const struct terminal *terminal, const struct report *report, size_t max);

// For a report of one phase, names that phase. Otherwise prints nothing.
void phases_text_heading(const struct terminal *terminal, const struct report *report);

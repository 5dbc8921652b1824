// Groups as two tables for a terminal: TVM's memory, and the host's.
#pragma once

#include "tool/analysis/views/groups.h"
#include "tool/formats/text/terminal.h"

// The `top` groups of each table by their bytes at `moment`. A blank line comes before each.
void groups_text_tables(const struct terminal *terminal, const struct report *report,
                        enum grouping by, enum moment moment, size_t top);

// The same, with as many groups as fit into that many lines.
void groups_text_fit(const struct terminal *terminal, const struct report *report, enum grouping by,
                     enum moment moment, size_t lines);

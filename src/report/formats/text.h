// The report for a terminal, whole and in parts.
#pragma once

#include "report/analysis/groups.h"
#include "report/formats/terminal.h"

void text_report(const struct terminal *terminal, const struct report *report, enum grouping by,
                 size_t top);

// The process, its warnings and findings, its totals and its scopes.
void text_summary(const struct terminal *terminal, const struct report *report);

// The `top` groups by their bytes at `moment`, as a table.
void text_groups(const struct terminal *terminal, const struct report *report, enum grouping by,
                 enum moment moment, size_t top);

// The `top` sites by their bytes at `moment`, two lines each. A `device` of NULL means all.
void text_sites(const struct terminal *terminal, const struct report *report, const char *device,
                enum moment moment, size_t top);

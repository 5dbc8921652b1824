// The full text report, and the pieces of it that other commands show.
#pragma once

#include "tool/analysis/views/groups.h"
#include "tool/formats/text/terminal.h"

void text_report(const struct terminal *terminal, const struct report *report, enum grouping by,
                 size_t top);

// The command, its allocator and how it ended, and the whole run's peaks if they are higher.
void text_heading(const struct terminal *terminal, const struct report *report);

// All that comes before the sites: the process, its peak RSS, advice, findings, totals and scopes.
void text_summary(const struct terminal *terminal, const struct report *report);

// The summary in a few lines, for a small screen: without parts, advice, scopes and phases.
void text_glance(const struct terminal *terminal, const struct report *report);

// The `top` sites by their bytes at `moment`, two lines each. A `device` of NULL means all.
void text_sites(const struct terminal *terminal, const struct report *report, const char *device,
                enum moment moment, size_t top);

// The report for a terminal, whole and in parts.
#pragma once

#include "report/groups.h"
#include "report/terminal.h"

void text_report(const struct terminal *terminal, const json_t *report, enum grouping by,
                 size_t top);

// The process, its warnings and findings, its totals and its scopes.
void text_summary(const struct terminal *terminal, const json_t *report);

// The `top` groups by `key`, as a table.
void text_groups(const struct terminal *terminal, const json_t *report, enum grouping by,
                 const char *key, size_t top);

// The `top` sites by `key`, two lines each; only those of `device` unless that is NULL.
void text_sites(const struct terminal *terminal, const json_t *report, const char *device,
                const char *key, size_t top);

// A row for each report and one for their sum.
void text_processes(const struct terminal *terminal, const json_t *reports);

// Did the process allocate, try to, or inherit anything?
bool text_has_content(const json_t *report);

// What grew and shrank between two reports.
#pragma once

#include "report/groups.h"
#include "report/terminal.h"

// A new array of {name, device, before, after, peak_change, live_change}, largest change first.
// `by` is scope, operator or site; sites match by the names in their stacks.
json_t *changes_build(const json_t *before, const json_t *after, enum grouping by);

int64_t changes_value(const json_t *change, const char *key);

// Such as "+4.0 MiB". The caller frees it.
char *changes_format(int64_t bytes);

void changes_print(const struct terminal *terminal, const json_t *changes, const char *title,
                   size_t top);

// Adds up sites that share an operator, a scope, a Python line or a thread.
#pragma once

#include "report/model.h"

enum grouping { BY_SITE, BY_OPERATOR, BY_SCOPE, BY_LINE, BY_THREAD, GROUPING_COUNT };

extern const char *const grouping_names[GROUPING_COUNT];

// A new array of {name, device, allocations, bytes_at_peak, live_bytes, largest_bytes}, by falling
// bytes at peak. Devices are never added together, since each has its own peak.
json_t *groups_build(const json_t *report, enum grouping by);

// "cpu" for every CPU scope, otherwise such as "cuda:0". The caller frees it.
char *groups_device_of(const json_t *site);

// The figures of that device, in "totals" or "devices"; NULL if it has none.
const json_t *groups_device_totals(const json_t *report, const char *device);

// Adds a site's counts, or one thread's share of them, to a group.
void groups_add(json_t *group, const json_t *counts);

// Finds memory that piled up in the tail of a run, where there are no calls to measure against:
// after series_last_point, or after start-up in a process that made no call.
#pragma once

#include "tool/analysis/findings/growth/growth.h"

// `span` is empty if there was no call. The search ends at the time `until`. Only `bytes` is set in
// the result's `rise`.
struct growth tail_find(const struct finder *finder, const struct host_lines *lines,
                        struct series_span span, uint64_t until);

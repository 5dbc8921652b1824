// Finds memory that piled up where no calls measure it: after the last point that a series
// judges, or after the start-up of a process that made no call.
#pragma once

#include "tool/analysis/findings/growth/growth.h"

// `span` is empty if there was no call. The search ends at the time `until`. Of the result's rise,
// only the bytes are set.
struct grower tail_find(const struct finder *finder, const struct lines *lines,
                        struct series_span span, uint64_t until);

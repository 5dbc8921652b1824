// Finds memory whose floor (tool/analysis/process/series.h) was still rising with the calls, and
// the site or host line that most of it came from.
#pragma once

#include "tool/analysis/findings/growth/host_lines.h"

enum growth_kind { GROWTH_TVM, GROWTH_SHARED, GROWTH_HOST, GROWTH_RSS, GROWTH_POOL, GROWTH_KINDS };

// At most one of `site` and `line` is set.
struct growth {
    enum growth_kind kind;
    struct series_rise rise; // of 0 bytes if there is none
    const struct report_site *site;
    const struct host_line *line;
};

// TVM's growth counts only from the first of these. Growth of the RSS counts only from the second,
// unless it is steady.
#define GROWTH_MIN_TVM (64 * KIB)
#define GROWTH_MIN_RSS (8 * MIB)

// By how much the RSS may rise in half of the calls from heap fragmentation alone. The heap
// fragments when blocks of varying sizes come and go, which shows as jitter in the RSS.
uint64_t growth_from_fragmentation(const struct ledger_contents *ledger);

struct growth growth_find(const struct finder *finder, const struct host_lines *lines,
                          struct series_span span, enum growth_kind kind);

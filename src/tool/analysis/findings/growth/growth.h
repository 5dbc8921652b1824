// Finds memory whose floor was still rising with the calls, and the place that most of it is from.
#pragma once

#include "tool/analysis/findings/growth/host_lines.h"

enum grower_kind { GROWER_TVM, GROWER_SHARED, GROWER_HOST, GROWER_RSS, GROWER_POOL, GROWER_COUNT };

// At most one of `site` and `line` is set.
struct grower {
    enum grower_kind kind;
    struct series_rise rise; // of 0 bytes if there is none
    const struct report_site *site;
    const struct line *line;
};

// Below this much, no growth of TVM's counts, and no growth of the RSS that is not steady.
#define GROWERS_MIN_TVM (64 * KIB)
#define GROWERS_MIN_RSS (8 * MIB)

// By how much the RSS may rise in half of the calls only because the heap fragments, which it does
// where blocks of changing sizes come and go.
uint64_t growers_creep(const struct ledger_contents *ledger);

struct grower growers_find(const struct finder *finder, const struct lines *lines,
                           struct series_span span, enum grower_kind kind);

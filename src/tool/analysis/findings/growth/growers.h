// Finds memory whose floor was still rising with the calls, and the place that most of it is from.
#pragma once

#include "tool/analysis/findings/finder.h"
#include "tool/analysis/process/host_sites.h"

// Joins the host's sites into *lines*: those of one Python stack, or else of one native stack.

struct line {
    const struct ledger_host_site *site; // the first
    bool is_file;                        // its mappings are of files, or of shared memory
    struct age_bucket_list age_buckets;
    uint64_t bytes; // when the work ended
    uint64_t max;   // that it is known to have had, in its sites' latest spells
    uint64_t allocations, phases;
};

struct lines {
    LIST_OF(struct line);
    uint64_t bytes; // of all but files, when the work ended
};

// The result lives in `region`.
struct lines lines_join(struct region *region, const struct ledger_contents *ledger);

struct host_place lines_place(const struct finder *finder, const struct line *line);

// Is it part of a Python module's import?
bool lines_is_import(const struct ledger_contents *ledger, const struct line *line);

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

// Joins the host's sites into *lines*: those of one Python stack, or else of one native stack.
#pragma once

#include "tool/analysis/findings/finder.h"
#include "tool/analysis/process/host_sites.h"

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

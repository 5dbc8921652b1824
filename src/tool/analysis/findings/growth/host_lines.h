// Groups the host sites into lines. A line is the sites with one Python stack, or with one native
// stack where there is no Python stack.
#pragma once

#include "tool/analysis/findings/finder.h"
#include "tool/analysis/process/host_sites.h"

struct host_line {
    const struct ledger_host_site *site; // the first
    bool is_file;                        // its mappings are of files, or of shared memory
    struct age_bucket_list age_buckets;
    uint64_t bytes; // when the work ended
    uint64_t max;   // the most that it is known to have had, in its sites' latest live intervals
    uint64_t allocations, phases;
};

struct host_lines {
    LIST_OF(struct host_line);
    uint64_t bytes; // of all but files, when the work ended
};

// The result lives in `region`.
struct host_lines host_lines_join(struct region *region, const struct ledger_contents *ledger);

struct host_place host_lines_place(const struct finder *finder, const struct host_line *line);

// Whether the line ran as part of importing a Python module.
bool host_lines_is_import(const struct ledger_contents *ledger, const struct host_line *line);

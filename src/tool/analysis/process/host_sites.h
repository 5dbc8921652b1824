// Joins the ledger's host sites into those of a report.
#pragma once

#include "tool/symbols/stacks.h"

// A host site of the ledger, with its part in the RSS peak.
struct host_entry {
    const struct ledger_host_site *stored;
    const char *tag;
    struct ledger_host_share share; // all zero if it came after the snapshot
    uint64_t at_peak;               // resident
};

struct host_entries {
    LIST_OF(struct host_entry);
    uint64_t unlisted; // resident in the blocks and mappings of sites that have no entry
};

// One for each host site of the ledger, in its order.
struct host_entries host_sites_entries(struct region *region, const struct ledger_contents *ledger);

// The user's code in a native and a Python stack. The texts belong to the report, and are NULL if
// unknown.
struct host_place {
    const char *location, *python_line;
};
struct host_place host_sites_place(struct stacks *stacks, struct report *report,
                                   ledger_ref native_stack, ledger_ref python_stack);

// Joins the entries that had memory at the peak or still have some. The result belongs to the
// report.
struct report_host_sites host_sites_describe(const struct host_entries *entries,
                                             struct stacks *stacks, struct report *report);

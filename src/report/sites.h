// Joins the ledger's per-thread entries into the sites of a report.
#pragma once

#include "report/symbols.h"

struct site {
    json_t *json;
    struct ledger_site sum; // with the quick counters folded in, and at_peak settled
};

struct sites {
    struct site *items; // by falling bytes at peak, then bytes live
    size_t count;
};

// Also fills the report's "sites", which owns each `json`. The caller frees `items`.
struct sites sites_build(const struct ledger_contents *ledger, struct symbols *symbols,
                         json_t *report);

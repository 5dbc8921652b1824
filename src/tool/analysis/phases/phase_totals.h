// Completes a phase's stored figures with the visits that the writer has not yet added.
#pragma once

#include "ledger/read/contents.h"
#include "tool/model/region.h"

struct phase_totals {
    struct ledger_phase phase;
    uint64_t bit;                      // its bit in a host site; 0 if the writer has not begun it
    bool is_present;                   // the writer was in it
    bool is_last;                      // the process is in it; this differs while a mark is pending
    struct ledger_phase_site *entries; // one for each of the ledger's sites
    struct ledger_phase_level scopes[LEDGER_SCOPES], devices[LEDGER_DEVICES];
};

// `end_time` is the latest that the ledger knows of. The result lives in `region`.
const struct phase_totals *phase_totals_build(struct region *region,
                                              const struct ledger_contents *ledger,
                                              const struct phase_list *list, const char *name,
                                              uint64_t end_time);

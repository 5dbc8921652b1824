// A phase as the writer would have stored it, had it ended when the ledger was read.
#pragma once

#include "ledger/contents.h"
#include "report/model/list.h"

struct phase_tally {
    struct ledger_phase phase;
    bool is_present;                   // the writer was in it
    bool is_last;                      // and so is the process; a waiting mark parts the two
    struct ledger_phase_site *entries; // one for each of the ledger's sites
    struct ledger_phase_level scopes[LEDGER_SCOPES], devices[LEDGER_DEVICES];
};

// The phases by their start, with those of marks that the writer has not come to.
struct phase_names {
    LIST_OF(const char *);
};
struct phase_names phase_tally_names(struct region *region, const struct ledger_contents *ledger);

// `end_time` is the latest that the ledger knows of. The result lives in `region`.
const struct phase_tally *phase_tally_build(struct region *region,
                                            const struct ledger_contents *ledger, const char *name,
                                            uint64_t end_time);

// Turns a ledger's counters into a report's figures. A counter that is newer than the file is
// LEDGER_UNKNOWN, and stays unknown.
#pragma once

#include "ledger/format/phases.h"
#include "tool/model/schema.h"

static inline void counters_add(uint64_t *sum, uint64_t counter) {
    *sum = *sum == LEDGER_UNKNOWN || counter == LEDGER_UNKNOWN ? LEDGER_UNKNOWN : *sum + counter;
}

static inline struct maybe_count counters_reported(uint64_t counter) {
    return counter == LEDGER_UNKNOWN ? (struct maybe_count){.known = false} : report_known(counter);
}

// Each figure is read from the counter that its row in the schema names.
struct counts counters_of_site(const struct ledger_site *site);
struct counts counters_of_phase(const struct ledger_phase_site *site);

// A ledger's counter may be LEDGER_UNKNOWN, if it is newer than the file. These keep it unknown.
#pragma once

#include "ledger/format/format.h"
#include "tool/model/report.h"

static inline void counters_add(uint64_t *sum, uint64_t counter) {
    *sum = *sum == LEDGER_UNKNOWN || counter == LEDGER_UNKNOWN ? LEDGER_UNKNOWN : *sum + counter;
}

static inline struct maybe_count counters_reported(uint64_t counter) {
    return counter == LEDGER_UNKNOWN ? (struct maybe_count){.known = false} : report_known(counter);
}

// The ledger's records of what each site, scope and device had in each phase.
#pragma once

#include "common/base/base.h"

// Adds the present visit to the phase with this index, and begins the next. Returns false if the
// ledger had no room for all of it.
bool phase_sums_end_visit(uint32_t phase, uint64_t time);

// In a forked child: every phase is empty, and a visit begins.
void phase_sums_restart(void);

// Fills in a report's totals, devices, scopes and timeline.
#pragma once

#include "report/analysis/sites.h"

void figures_add(const struct ledger_contents *ledger, const struct joined_sites *sites,
                 struct report *report);

// A ledger's time as a report has it.
double figures_seconds(uint64_t nanoseconds);

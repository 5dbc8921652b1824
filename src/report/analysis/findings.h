// The diagnosis. docs/report.md states each rule for users.
#pragma once

#include "report/analysis/judge.h"

// Of `judge`, both need the ledger, sites, stacks and report. That must have its totals by now, and
// the result is its own.
struct report_findings findings_of_process(struct judge judge);

// Only the kinds that the calls can tell. The span must not be empty, and the report's sites must
// have their parts in the phase.
struct report_findings findings_of_phase(struct judge judge, const char *phase,
                                         struct call_span span);

// Works out a report's findings: failed allocations, leaks and growing pools.
// docs/findings.md describes each rule for users.
#pragma once

#include "tool/analysis/findings/finder.h"

// The finder's report must already have its totals, and owns the result. For a phase, only leaks
// and growth outside TVM are looked for, and the sites must already have their figures for that
// phase.
struct report_findings findings_find(struct finder finder);

// The diagnosis. docs/report.md states each rule for users.
#pragma once

#include "tool/analysis/findings/finder.h"

// The judge's report must have its totals by now, and the result is its own. For a phase it finds
// only the kinds that the calls can tell, and the sites must have their parts in that phase.
struct report_findings findings_find(struct finder finder);

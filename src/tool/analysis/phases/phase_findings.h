// The findings that belong to a phase.
#pragma once

#include "tool/analysis/findings/judge.h"

// The judge is of this phase, and the report's sites have their parts in it by now.
void phase_findings_add(struct report_phase *phase, const struct judge *judge);

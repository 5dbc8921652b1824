// The findings that belong to a phase.
#pragma once

#include "report/analysis/judge.h"

// `whole` is as for phases_add, and the report's sites have their parts in the phase by now.
void phase_findings_add(struct report_phase *phase, const struct judge *whole,
                        struct call_span span);

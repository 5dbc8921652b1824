// Works out a report's advice: changes that would save memory, and how much each would save.
// docs/advice.md describes each rule for users.
#pragma once

#include "tool/analysis/findings/advice/advisor.h"

// The rest of the report must be complete.
void advice_add(const struct advisor *advisor);

// Call once the report has its run. Drops the advice that could break the run's other processes.
void advice_fit_to_run(struct report *report);

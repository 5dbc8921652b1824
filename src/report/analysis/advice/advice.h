// The savings. docs/report.md states each rule for users.
#pragma once

#include "report/analysis/advice/advisor.h"

// The rest of the report must be complete.
void advice_add(const struct advisor *advisor);

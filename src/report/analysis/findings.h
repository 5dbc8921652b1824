// The diagnosis. docs/report.md states each rule for users.
#pragma once

#include "report/analysis/sites.h"

// The rest of the report must be complete.
void findings_add(const struct ledger_contents *ledger, const struct joined_sites *sites,
                  struct stacks *stacks, struct report *report);

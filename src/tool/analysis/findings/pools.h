// The findings on TVM's pool for VM storage: `pool-growth` and `allocation-retried`.
#pragma once

#include "tool/analysis/findings/finder.h"

void pools_find_growth(const struct finder *finder);
void pools_find_retries(const struct finder *finder);

// What keeps the pool on this scope's device small, as a clause. The caller frees it.
char *pools_remedy(const struct ledger_contents *ledger, const struct ledger_scope *scope);

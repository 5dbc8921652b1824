// The findings on TVM's pool for VM storage: `pool-growth` and `allocation-retried`.
#pragma once

#include "tool/analysis/findings/finder.h"

void pools_find_growth(const struct finder *finder);
void pools_find_retries(const struct finder *finder);

// Advice on keeping this scope's pool small, as a clause for a message. The caller frees it.
char *pools_remedy(const struct ledger_contents *ledger, const struct ledger_scope *scope);

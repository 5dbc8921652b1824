// A leak raises the floor of what the process has in use. A site that takes over a full window or
// cache from another leaves a trail too, but each of its blocks replaces one that is freed.
#pragma once

#include "tool/analysis/findings/growth/trail.h"

enum floor_kind { FLOOR_OF_TVM, FLOOR_OF_HOST, FLOOR_OF_SHARED };

// `at_end` is what was in use when the work ended. If the ledger does not tell, it is true, but
// for shared memory: mapped files leave the same trail.
bool floor_rose_with(const struct ledger_contents *ledger, const struct trail *trail,
                     enum floor_kind kind, uint64_t at_end);

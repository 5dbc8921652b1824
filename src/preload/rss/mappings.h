// What the program and its loader have mapped, and for which host site. It all needs the lock.
#pragma once

#include "common/os/ranges.h"
#include "ledger/format/format.h"

// Whatever lay there before is gone. `site` may be 0 for a library.
void mappings_add(uintptr_t start, uint64_t size, ledger_ref site);
void mappings_remove(uintptr_t start, uint64_t size);

// The low half of each value is a site, and the high half a stamp.
const struct ranges *mappings_all(void);

// Is the range one of anonymous memory?
bool mappings_is_anonymous(const struct range *range);

// Is the range that of a library, from the start of its code to the end of its zeroed data?
bool mappings_is_library(const struct range *range);

// What the program and its loader have mapped, and for which host site. Every function needs the
// lock.
#pragma once

#include "common/os/ranges.h"
#include "ledger/format/format.h"

// Replaces whatever was mapped in that range. `site` may be 0 for a library.
void mappings_add(uintptr_t start, uint64_t size, ledger_ref site);
void mappings_remove(uintptr_t start, uint64_t size);

// In each range's value, the low 32 bits are its site and the high 32 its last use.
const struct ranges *mappings_all(void);

// Is the range anonymous memory?
bool mappings_is_anonymous(const struct range *range);

// Is the range a library, from the start of its code to the end of its bss?
bool mappings_is_library(const struct range *range);

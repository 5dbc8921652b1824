// The ledger's warnings. The first ones go in a table that is reserved at the start, so that even a
// full ledger can report that it is full.
#pragma once

#include "common/base/base.h"

void warnings_start(void);

// False if there is no room, or no ledger yet.
bool warnings_add(const char *text, bool printed);

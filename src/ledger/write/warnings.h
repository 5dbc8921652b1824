// The ledger's warnings. The first ones have a table, so that a ledger with no room can say so.
#pragma once

#include "common/base/base.h"

void warnings_start(void);

// False if there is no room, or no ledger yet.
bool warnings_add(const char *text, bool printed);

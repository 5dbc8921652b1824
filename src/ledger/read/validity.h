// Checks the values in a ledger's items, once their sizes are known to be right.
#pragma once

#include "common/base/error.h"
#include "ledger/read/contents.h"

bool validity_check(const struct ledger_contents *ledger, struct error *error);

// Each sets the error and returns false.
bool validity_bad_header(struct error *error);
bool validity_bad_record(struct error *error, ledger_ref ref);

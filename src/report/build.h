// Makes a report from a checked ledger.
#pragma once

#include "report/symbols.h"

// With `omit_printed`, warnings that the shim has already put on stderr are left out.
json_t *report_build(const struct ledger_contents *ledger, struct symbols *symbols,
                     bool omit_printed);

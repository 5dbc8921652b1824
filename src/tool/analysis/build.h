// Makes a report from a checked ledger.
#pragma once

#include "tool/symbols/symbols.h"

// With `omit_printed`, warnings that the library has already put on stderr are left out.
struct report *build_report(const struct ledger_contents *ledger, struct symbols *symbols,
                            bool omit_printed);

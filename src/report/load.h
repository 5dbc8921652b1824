// Opens a ledger or a JSON report, told apart by content.
#pragma once

#include "base/error.h"
#include "report/symbols/symbols.h"

// Both return NULL on failure. `omit_printed` is as for build_report. The path "-" is stdin.
struct report *load_path(const char *path, struct symbols *symbols, bool omit_printed,
                         struct error *error);
struct report *load_stream(FILE *stream, struct symbols *symbols, bool omit_printed,
                           struct error *error);

// Opens a ledger or a JSON report, told apart by content.
#pragma once

#include "common/base/error.h"
#include "ledger/read/contents.h"
#include "tool/symbols/symbols.h"

// These return NULL on failure. `omit_printed` is as for build_report. The path "-" is stdin.
struct report *load_path(const char *path, struct symbols *symbols, bool omit_printed,
                         struct error *error);
struct report *load_stream(FILE *stream, struct symbols *symbols, bool omit_printed,
                           struct error *error);
struct report *load_contents(const struct ledger_contents *ledger, struct symbols *symbols,
                             bool omit_printed, struct error *error);

// The JSON text in which a ledger stores its run. The caller frees the text.
char *load_run_json(const struct report_run *run);

// Opens a ledger or a JSON report, told apart by content.
#pragma once

#include "report/symbols.h"

// Both return NULL on failure. `omit_printed` is as for report_build. The path "-" is stdin.
json_t *report_load(const char *path, struct symbols *symbols, bool omit_printed,
                    struct error *error);
json_t *report_read(FILE *stream, struct symbols *symbols, bool omit_printed, struct error *error);

// Parses and checks a JSON report. Keys that it does not know are kept.
json_t *report_parse_json(FILE *stream, struct error *error);

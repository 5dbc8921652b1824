// The output formats other than text. Each writes one whole report; the caller checks the stream.
#pragma once

#include "report/model.h"

void json_write(FILE *out, const json_t *report);
void html_write(FILE *out, const json_t *report);
void pprof_write(FILE *out, const json_t *report);

// Weighs each stack by the site's `key`.
void folded_write(FILE *out, const json_t *report, const char *key);

// The steps from the root of a flame graph to a site: scope, frames without plumbing, operator.
// A new array of strings.
json_t *folded_path(const json_t *site);

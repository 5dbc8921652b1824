// The outcome of `tvmem ab`, as the JSON document that docs/formats.md describes.
#pragma once

#include "cli/ab/variant.h"
#include "report/model.h"

extern const char *const metric_keys[METRIC_COUNT];

// The first variant that did not fail is the baseline.
json_t *result_build(const struct variant *variants, size_t count, char **command, unsigned runs);

void table_write_text(FILE *out, const json_t *result);
void table_write_markdown(FILE *out, const json_t *result);

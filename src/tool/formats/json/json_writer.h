// Makes jansson's values from the report's structs. The caller owns each result, and prints the
// finished document through json_text.h.
#pragma once

#include "tool/analysis/views/groups.h"
#include "tool/formats/json/json_text.h"

// The caller may set keys of the result, but not change the values in it, which may be shared.
json_t *json_writer_report(const struct report *report);

json_t *json_writer_count(uint64_t count);           // capped at INT64_MAX
json_t *json_writer_maybe(struct maybe_count count); // null if unknown
json_t *json_writer_real(double value);              // null unless finite
json_t *json_writer_text(const char *text); // null for NULL; bytes that are not UTF-8 become \xNN
json_t *json_writer_texts(const struct texts *texts);

json_t *json_writer_counts(const struct counts *counts);
json_t *json_writer_host_counts(const struct counts *counts); // whose peak is the peak RSS
json_t *json_writer_cells(const struct counts *counts);       // the figures that tables show
json_t *json_writer_groups(struct groups groups);

// Appends {"name": name} to the array `rows`, which owns it, and returns it for more keys.
json_t *json_writer_add_row(json_t *rows, const char *name);

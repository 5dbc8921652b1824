// Reads a JSON report and checks it against the schema.
#pragma once

#include "common/base/error.h"
#include "tool/model/report.h"

// NULL on failure. The report keeps the parsed document as its `json`.
struct report *json_reader_read(FILE *stream, struct error *error);

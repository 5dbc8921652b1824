// Reads a JSON report and checks it against the schema.
#pragma once

#include "common/base/error.h"
#include "tool/model/report.h"

// NULL on failure. Keys that it does not know are kept for the writer.
struct report *json_reader_read(FILE *stream, struct error *error);

// Reads a JSON report and checks it against the schema.
#pragma once

#include "base/error.h"
#include "report/model/report.h"

// NULL on failure. Keys that it does not know are kept for the writer.
struct report *json_reader_read(FILE *stream, struct error *error);

// The report's JSON keys.
#pragma once

#include "tool/model/field.h"

// Describes struct report, and through it every record inside.
extern const struct record_type schema_report;

// Describes struct counts, for documents that have counts of their own.
extern const struct record_type schema_counts;

// The shapes and dtypes of a ledger's blocks.
#pragma once

#include "ledger/read/contents.h"
#include "tool/model/report.h"

// Sets the dtype and the shape, as far as the block records them.
void shapes_describe(struct report *report, const struct ledger_block *block, const char **dtype,
                     struct report_extents *shape);

// Fills the report's shapes, by falling bytes at peak.
void shapes_add(const struct ledger_contents *ledger, struct report *report);

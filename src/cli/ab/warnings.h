// What the reader of `tvmem ab`'s figures must know before trusting them.
#pragma once

#include "cli/ab/outcome.h"
#include "report/model/report.h"

// The texts live in `region`.
struct texts warnings_find(struct region *region, const struct outcomes *outcomes);

// What the reader of `tvmem ab`'s figures must know before trusting them.
#pragma once

#include "tool/commands/ab/outcome.h"
#include "tool/model/report.h"

// The texts live in `region`.
struct texts warnings_find(struct region *region, const struct outcomes *outcomes);

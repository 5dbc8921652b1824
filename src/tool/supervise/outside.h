// Turns what was seen of a run from outside into the figures and gaps that its ledgers lack.
#pragma once

#include "tool/analysis/run/run_member.h"
#include "tool/analysis/run/run_outside.h"
#include "tool/supervise/endings.h"

// `outside` has the gaps so far, and gets lists that live in `region`.
void outside_describe(struct region *region, const struct observed *observed,
                      struct run_members *members, struct run_outside *outside);

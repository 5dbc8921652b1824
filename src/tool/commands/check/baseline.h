// People move a baseline by hand, and a JSON report holds each peak more than once: for its
// process, and for its run. An edit to either must count.
#pragma once

#include "tool/model/report.h"

// Makes the copies of each figure agree with the one that was edited, or with the lowest of
// several. Fails if one process of several was edited, since the run's figure does not follow from
// that. `phase` is the one that will be compared, or NULL.
void baseline_apply_edits(struct report *baseline, const char *path, const char *phase);

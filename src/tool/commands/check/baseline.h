// People adjust a baseline by editing its JSON report, which holds each peak more than once: for
// the process, and for its run. An edit to any of the copies must take effect.
#pragma once

#include "tool/model/report.h"

// Sets every copy of a peak to the edited value, or to the lowest if several were edited. Exits
// with an error if one process of several was edited, since the run's peak does not follow from
// that. `phase` is the one that will be compared, or NULL.
void baseline_apply_edits(struct report *baseline, const char *path, const char *phase);

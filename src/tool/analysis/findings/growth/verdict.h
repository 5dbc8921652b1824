// Says whether the floor of memory has stopped rising, and if not, what grew and how to settle it.
#pragma once

#include "tool/analysis/findings/finder.h"

struct report_floor verdict_of_process(const struct finder *finder);

// `finder` is the phase's, and the report has the process's verdict. `until` is the time at which
// the phase ended, or UINT64_MAX if it has not.
struct report_floor verdict_of_phase(const struct finder *finder, const struct report_phase *phase,
                                     uint64_t until);

// Decides whether memory has stopped rising. If it has not, says what grew and how to get a clear
// answer.
#pragma once

#include "tool/analysis/findings/finder.h"

struct report_floor verdict_of_process(const struct finder *finder);

// `finder` is the phase's, and its report must already have the process's verdict. `until` is the
// time at which the phase ended, or UINT64_MAX if it has not.
struct report_floor verdict_of_phase(const struct finder *finder, const struct report_phase *phase,
                                     uint64_t until);

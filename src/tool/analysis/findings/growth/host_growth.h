// `outside-tvm`: the host's memory grows with the work.
#pragma once

#include "tool/analysis/findings/finder.h"

// Whether the RSS rose with the work, beyond what TVM holds.

void host_growth_find(const struct finder *finder);

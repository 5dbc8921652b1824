// The finding `outside-tvm`: host memory that is not TVM's grows with the work.
#pragma once

#include "tool/analysis/findings/finder.h"

void host_growth_find(const struct finder *finder);

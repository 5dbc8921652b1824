// The finding `allocation-failed`: what was refused, what filled its device, and what to change.
#pragma once

#include "tool/analysis/findings/finder.h"

void failures_find(const struct finder *finder);

// The finding `allocation-failed`: what was refused, what filled its device, and what to change.
#pragma once

#include "report/analysis/judge.h"

void failures_find(const struct judge *judge);

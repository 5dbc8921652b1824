// `outside-tvm`: the host's memory grows with the work.
#pragma once

#include "tool/analysis/findings/judge.h"

void outside_find(const struct judge *judge);

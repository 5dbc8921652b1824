// Whether the RSS rose with the work, beyond what TVM holds.
#pragma once

#include "tool/analysis/findings/judge.h"

// By how much, or 0. A phase that is too brief to tell by itself gets the process's answer.
uint64_t rss_rise_find(const struct judge *judge);

// One rule for each kind of advice, each in the file of its name.
#pragma once

#include "tool/analysis/findings/advice/advisor.h"

#define COMPILER_LOADED "compiler-loaded"

void load_spike_advise(const struct advisor *advisor);
void compiler_loaded_advise(const struct advisor *advisor);
void untouched_advise(const struct advisor *advisor);
void heap_retained_advise(const struct advisor *advisor);
void pool_advise(const struct advisor *advisor);

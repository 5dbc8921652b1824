// The finding `leak`: one of TVM's sites keeps blocks that the program no longer uses.
#pragma once

#include "tool/analysis/findings/finder.h"

void leaks_find(const struct finder *finder);

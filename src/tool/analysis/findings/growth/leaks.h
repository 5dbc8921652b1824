// `leak`: one of TVM's sites keeps blocks that the program has no more use for.
#pragma once

#include "tool/analysis/findings/finder.h"

void leaks_find(const struct finder *finder);

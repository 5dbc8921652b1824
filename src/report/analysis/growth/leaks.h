// `leak`: one of TVM's sites keeps blocks that the program has no more use for.
#pragma once

#include "report/analysis/judge.h"

void leaks_find(const struct judge *judge);

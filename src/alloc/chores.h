// How this layer asks the runtime for what it cannot do itself, such as starting a thread or
// writing a warning. runtime/upkeep.h answers.
#pragma once

#include "base/base.h"

// There is idle memory for a timer to look after, or room has become short.
void chores_ask(void);

bool chores_pending(void);

// As chores_pending, but true for one caller only.
bool chores_take(void);

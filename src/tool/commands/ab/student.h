// Student's t distribution.
#pragma once

#include "common/base/base.h"

// The t that is exceeded, on one side or the other, with probability `risk`. `freedom` is at
// least 1.
double student_critical(double risk, size_t freedom);

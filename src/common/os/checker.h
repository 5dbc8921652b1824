// Tells whether the program's malloc is a tool's that checks its use, such as AddressSanitizer's.
#pragma once

#include "common/base/base.h"

// Calls malloc.
bool checker_owns_malloc(void);

// Allocation that cannot fail: running out of memory ends the tool with a message and status 2.
#pragma once

#include "common/base/base.h"

void *memory_alloc(size_t count, size_t size); // zeroed
void *memory_resize(void *memory, size_t count, size_t size);
_Noreturn void memory_exhausted(void);

// A bounded history of the CPU's bytes and the process's RSS. Only the
// program's own allocations and kernel calls drive it. The caller holds the lock unless noted.
#pragma once

#include "base/base.h"

void timeline_start(void);

// Neither needs the lock.
uint64_t timeline_now(void);
bool timeline_due(void);

// Follows the highs, and takes a sample if one is due.
void timeline_update(void);
void timeline_sample(void);

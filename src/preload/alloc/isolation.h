// The private copy of jemalloc: its settings, and the fork handlers that it tried to register.
#pragma once

#include "common/base/base.h"

// Call before jemalloc's first use.
void isolation_configure(void);

void isolation_before_fork(void);
void isolation_after_fork(bool child);

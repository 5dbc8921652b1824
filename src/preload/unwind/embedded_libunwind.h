// The copy of libunwind that scripts/embed-libunwind puts inside the shim.
//
// Opening the system's copy would share its locks and caches with the program's profiler, leave a
// pipe open, and make every later library take the system's libunwind and liblzma for its own.
#pragma once

#include "common/base/base.h"

// Call once, before any unw_ function. False if they cannot be used.
bool embedded_libunwind_start(void);

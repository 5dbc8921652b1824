// Assertions. They are compiled in by the build option `assertions`, which the tests turn on.
#pragma once

#include "common/base/base.h"

#ifdef TVMEM_ASSERTIONS
enum { DEBUG_CHECKS = true };
#else
enum { DEBUG_CHECKS = false };
#endif

// Set once the ledger is lost. The counters' invariants no longer hold then.
extern _Atomic bool debug_is_off;

// The condition is compiled in every build, and must have no side effects.
#define DEBUG_ASSERT(condition)                              \
    (DEBUG_CHECKS && UNLIKELY(!(condition)) && !debug_is_off \
         ? debug_fail(__FILE__, __LINE__, #condition)        \
         : (void)0)

// Unlike libc's assert, this calls no malloc and takes no lock.
_Noreturn void debug_fail(const char *file, int line, const char *condition);

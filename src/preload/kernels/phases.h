// Begins the phases that the program names, and the one that starts at its first kernel. Both
// functions take the lock. Phases from `tvmem mark` begin in thread_flush instead.
#pragma once

#include "preload/state/thread.h"

// A name that is too long is cut. TVM need not be loaded yet.
void phases_begin(const char *name);

// Call when event_first_kernel_due says so.
void phases_begin_at_kernel(struct thread *thread);

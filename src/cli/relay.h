// Stands in for a running program: tvmem's signals go to it, its signals to tvmem go on to tvmem's
// parent, and tvmem stops when it stops.
#pragma once

#include "cli/reaper.h"

// Returns once the reaper's command has ended, and leaves it to be reaped. Call with every signal
// blocked. Adds each signal that came from outside to `received`.
void relay_run(struct reaper *reaper, sigset_t *received);

// Takes the signal's default action now, whatever its disposition and the mask. If the process
// lives on, both are as before.
void relay_raise(int signal);

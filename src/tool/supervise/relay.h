// Stands in for a running program: tvmem's signals go to it, its signals to tvmem go on to tvmem's
// parent, and tvmem stops when it stops.
#pragma once

#include "tool/supervise/reaper.h"

// The signals that came from outside.
struct relay_received {
    sigset_t signals;
    uint64_t times[NSIG]; // of the latest of each
};

// Returns once the reaper's command has ended, and leaves it to be reaped. Call with every signal
// blocked. Zero `received` first.
void relay_run(struct reaper *reaper, struct relay_received *received);

// Takes the signal's default action now, whatever its disposition and the mask. If the process
// lives on, both are as before.
void relay_raise(int signal);

// Stands in for a running program: tvmem's signals go to it, its signals to tvmem go on to tvmem's
// parent, and tvmem stops when it stops.
#pragma once

#include "cli/witness.h"

// Returns once `program` has ended, and leaves it to be reaped. Call with every signal blocked.
// Adds each signal that came from outside to `received`.
void relay_run(pid_t program, struct witness witness, sigset_t *received);

// Takes the signal's default action now, whatever its disposition and the mask. If the process
// lives on, both are as before.
void relay_raise(int signal);

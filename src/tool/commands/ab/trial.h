// Runs the program once under a variant.
#pragma once

#include "tool/commands/ab/variant.h"

// What all the runs of one `tvmem ab` share.
struct trials {
    char **command;
    bool check_output;
    const struct variant *reference; // whose standard output the others must match
};

// Sets up the environment and the temporary files for all runs.
void trial_start(void);

// Adds a measurement if `measured`, or sets the variant's failure. Ends tvmem if the command cannot
// start or the user interrupts.
void trial_run(struct trials *trials, struct variant *variant, bool measured);

// For a variant without the library, whose device memory cannot be seen from outside. Runs it again
// with a library that only observes, and stores the bytes held as those of its run number `run`.
void trial_observe(const struct trials *trials, struct variant *variant, size_t run);

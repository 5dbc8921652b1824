// Runs the program once under a variant.
#pragma once

#include "common/base/base.h"
#include "tool/commands/ab/variant.h"

// What TVM held in one run of `tvmem ab`, from the ledgers that it left.

// All zero if nothing was recorded.
struct holdings {
    double ratio;        // of the most held to the most in use, each summed over the devices
    uint64_t on_devices; // the most held on each but the CPU, added up
};

struct trials {
    char **command;
    bool check_output;
    const struct variant *reference; // whose standard output the others must match
};

// Sets up the environment and the scratch files that all runs share.
void trial_start(void);

// Adds a measurement if `measured`, or sets the variant's failure. Ends tvmem if the command cannot
// start or the user interrupts.
void trial_run(struct trials *trials, struct variant *variant, bool measured);

// Nothing tells from outside what TVM holds on a device. So this runs a variant that has no shim
// under one that only observes, and gives its run of that number those figures alone.
void trial_observe(const struct trials *trials, struct variant *variant, size_t run);

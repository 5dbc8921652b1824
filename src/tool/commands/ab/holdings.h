// What TVM held in one run of `tvmem ab`, from the ledgers that it left.
#pragma once

#include "common/base/base.h"

// All zero if nothing was recorded.
struct holdings {
    double ratio;        // of the most held to the most in use, each summed over the devices
    uint64_t on_devices; // the most held on each but the CPU, added up
};

// Reads and removes the ledgers that were made since the last call.
struct holdings holdings_take(void);

// The places in the ledger where `tvmem mark` asks for phases.
#pragma once

#include "common/base/base.h"

void marks_start(void);

// In a forked child: a mark that came during the fork has the parent's time and RSS.
void marks_inherit(void);

// Enters the phase of each mark that waits, in their order.
void marks_take(uint64_t calls);

// The process's size against its calls. The timeline goes by the clock, and may have only a few
// samples of work that is brief beside its start-up.
#pragma once

#include "base/base.h"

void progress_start(void);
void progress_restart(uint64_t calls);

// Needs no lock.
bool progress_is_due(uint64_t calls);

void progress_note(uint64_t calls);

// The process's size against its calls. The timeline goes by the clock, and may have only a few
// samples of work that is brief beside its start-up.
#pragma once

#include "ledger/format/format.h"

void progress_start(void);
void progress_restart(uint64_t calls);

// Needs no lock.
bool progress_is_due(uint64_t calls);

void progress_note(uint64_t calls);

// A process that forks before its first call has finished its start-up.
void progress_note_fork(uint64_t calls);

// From now on each point goes into the history of these cohorts too. `ages` is a member of `owner`.
void progress_follow(const struct ledger_ages *ages, const void *owner);

// Records the process's size against its count of calls. The timeline goes by time, and may have
// only a few samples of work that is brief compared with start-up.
#pragma once

#include "ledger/format/format.h"

void progress_start(void);
void progress_restart(uint64_t calls);

// Needs no lock.
bool progress_is_due(uint64_t calls);

void progress_note(uint64_t calls);

// Adds a point if the process forks before its first call, since its start-up is then over.
void progress_note_fork(uint64_t calls);

// From now on each point also records the live bytes of this site, in its age buckets' history.
// `ages` is a member of `owner`.
void progress_follow(const struct ledger_ages *ages, const void *owner);

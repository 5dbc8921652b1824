// Decides when the arenas hold too many free pages. jemalloc's own decay has no timer, and one
// arena cannot reuse another's pages. Thread-safe; a race can only shift a purge.
#pragma once

#include "core/base.h"

// Starts afresh. `cap` fixes the idle bytes allowed; UINT64_MAX lets them follow the program.
void idle_configure(uint64_t cap);

// The bytes in use changed by `change`, and `held` are now held. Is it time to purge?
bool idle_exceeded(int64_t change, uint64_t held);

void idle_note_growth(uint64_t bytes);
void idle_note_purge(uint64_t held);

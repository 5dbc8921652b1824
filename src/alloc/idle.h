// Decides when the arenas hold too many free pages. jemalloc's own decay has no timer, and one
// arena cannot reuse another's pages. Thread-safe; a race can only shift a purge.
#pragma once

#include "base/base.h"

// Starts afresh. `cap` fixes the idle bytes allowed; UINT64_MAX lets them follow the program.
void idle_configure(uint64_t cap);

// The bytes in use changed by `change`, and `held` are now held. Is it time to purge?
// The timer overlooks `excused` idle bytes, and its functions take `held` without them.
bool idle_exceeded(int64_t change, uint64_t held, uint64_t excused);

void idle_note_free(void);
void idle_note_growth(uint64_t bytes);

// What another thread frees in between may miss the purge, and is then worth another.
void idle_begin_purge(void);
void idle_end_purge(uint64_t held);

// Have idle bytes risen by a MiB or so since this last returned true?
bool idle_has_risen(void);

// The rest is for a timer. Memory is given back within two windows of when it was last needed.
#define IDLE_WINDOW_NS (700 * NS_PER_MS)

// Might a purge give back enough to be worth a timer?
bool idle_worth_sweeping(uint64_t held);

// Did most of the idle bytes stay idle throughout the window that began last?
void idle_begin_window(uint64_t held);
bool idle_was_unneeded(void);

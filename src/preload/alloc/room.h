// Notices when address space is no longer free: under `ulimit -v` or `ulimit -d`, or after
// mlockall.
//
// Arenas round sizes up and keep freed pages, and either can then be what makes the program's own
// malloc fail. So from the first such limit on they take no more, even if it is lifted again.
#pragma once

#include "common/base/base.h"

// Idle bytes that are still allowed then.
#define ROOM_IDLE_CAP MIB

// Both ask the kernel, and return whether room is short. The second is cheaper, and leaves out
// locked memory.
bool room_check(void);

void room_note_locked(void);

// What made room short, as a clause; NULL if nothing has.
const char *room_shortage(void);

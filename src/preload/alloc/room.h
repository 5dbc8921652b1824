// Notices when address space has become scarce: under `ulimit -v` or `ulimit -d`, or after
// mlockall.
//
// Arenas round sizes up and keep freed pages, and under such a limit either can make the program's
// own malloc fail. So once one has been seen, the arenas stop allocating, even if it is lifted.
#pragma once

#include "common/base/base.h"

// The cap on idle bytes from then on.
#define ROOM_IDLE_CAP MIB

// Asks the kernel, and returns whether address space is scarce.
bool room_check(void);

// Notes a shortage because the program has called mlockall.
void room_note_locked(void);

// The cause, as a clause for a message; NULL if there is no shortage.
const char *room_shortage(void);

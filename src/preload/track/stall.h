// Gets the recording going again after the ledger has had no room.
#pragma once

#include "preload/state/thread.h"

// Tries now and then to grow a stalled ledger. Once it has room, gives the thread its record.
void stall_recover(struct thread *thread);

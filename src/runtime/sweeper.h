// The thread that gives idle memory back when the program no longer needs it, and promotes blocks
// to huge pages. It exists only while it has such work, has all signals blocked, opens no file, and
// is gone across a fork.
#pragma once

#include "base/base.h"

// Call on the main thread, so that a pthread_exit there ends the sweeper too.
void sweeper_prepare(void);

// Does nothing if it runs already. False if no thread can be started now.
bool sweeper_start(void);

// For what a second thread would disturb, such as a fork. The thread finishes its work and ends.
void sweeper_hold_off(void);
void sweeper_allow(void);

// In place of sweeper_allow.
void sweeper_after_fork_in_child(void);

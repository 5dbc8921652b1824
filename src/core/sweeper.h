// The thread that gives idle memory back when the program no longer needs it. It exists only while
// there is some, has all signals blocked, opens no file, and is gone across a fork.
#pragma once

#include "core/base.h"

// Does nothing if it runs already. False if no thread can be started. Call without the lock.
bool sweeper_start(void);

// It finishes its work first. Call before the lock is taken, and after it is dropped.
void sweeper_before_fork(void);
void sweeper_after_fork(bool child);

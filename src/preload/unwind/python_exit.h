// Keeps Python from freeing a daemon thread's frames, as it does at shutdown, while they are read.
#pragma once

#include "common/os/image.h"

// False if the interpreter lacks a function that this needs.
bool python_exit_start(const struct image *interpreter);

// Returns false once shutdown has begun. Otherwise shutdown waits for python_exit_release.
bool python_exit_hold(void);
void python_exit_release(void);

void python_exit_after_fork_in_child(void);

// Keeps a fault in the ledger's mapping from ending the program. The kernel raises SIGBUS there
// when the file has been truncated, or a copy-on-write file system is full.
//
// The program must still find SIGBUS as it has set it. So the shim's handler stays in front of the
// program's and passes on every other SIGBUS. And a thread that blocks all signals only seems to
// block this one, since the kernel ends a process that faults while it is blocked.
#pragma once

#include "libc/interposed.h"

// The calls of libc that must be rebound for that.
struct rebound_calls bus_errors_calls(void);

// Call once their definitions are filled in.
void bus_errors_start(void);

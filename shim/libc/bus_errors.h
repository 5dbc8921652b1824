// Keeps a fault in the ledger's mapping from ending the program. The kernel raises SIGBUS there
// when the file has been truncated, or a copy-on-write file system is full.
//
// To the program, SIGBUS must still behave as it has set it up. So the library's handler stays in
// front of the program's, and passes every other SIGBUS on. A thread that blocks all signals only
// appears to block SIGBUS, because the kernel kills a process that faults with it blocked.
//
// libc's calls still return the action and mask that the program set. But a program that it
// executes does not inherit SIGBUS as ignored, or as blocked along with all other signals. The
// protection is lost in a thread that blocks SIGBUS alone, and when a handler or mask is set
// through dlsym or a raw system call.
#pragma once

#include "libc/interposed.h"

// The libc functions that must be rebound for this.
struct rebound_calls bus_errors_calls(void);

// Call once their definitions are filled in.
void bus_errors_start(void);

// The calls of libc that tell how a process ended, and whether its run has more than TVM's
// processes. A gate needs both.
#pragma once

#include "libc/interposed.h"

// Those that start a program or make shared memory. Rebind them once TVM is loaded.
struct rebound_calls process_calls_of_own(void);

// _exit and _Exit, which only libtvmem-host.so exports.
struct rebound_calls process_calls_of_exit(void);

// What the watch cannot see: the signal that ended a child, who sent it, and memory taken by
// fallocate. Rebind these in each process under the tool, with TVM or not.
struct rebound_calls process_calls_under_tool(void);

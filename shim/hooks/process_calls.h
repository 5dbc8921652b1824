// The calls of libc that tell how a process ended, and whether its run has more than TVM's
// processes. A gate needs both.
#pragma once

#include "host/interposed.h"

// Those that start a program or make shared memory. Rebind them once TVM is loaded.
struct rebound_calls process_calls_of_own(void);

// _exit and _Exit, which only libtvmem-host.so exports.
struct rebound_calls process_calls_of_exit(void);

// Only a parent learns which signal ended its child. Rebind these in each process under the tool.
struct rebound_calls process_calls_of_parent(void);

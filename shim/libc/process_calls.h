// Hooks the libc calls that show how a process ended, and whether its run includes processes that
// do not use TVM. `tvmem check` needs both.
#pragma once

#include "libc/interposed.h"

// The calls that start a program or create shared memory. Rebind them once TVM is loaded.
struct rebound_calls process_calls_under_tvm(void);

// _exit and _Exit, for libtvmem.so. libtvmem-host.so exports them instead.
struct rebound_calls process_calls_of_exit(void);

// The calls that show what `tvmem run` cannot see from outside: the signal that ended a child, and
// who sent it. Rebind these in every process under the tool, whether or not it uses TVM.
struct rebound_calls process_calls_under_tool(void);

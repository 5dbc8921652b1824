// Tells the calling thread's own stack from a coroutine's or a signal handler's, without
// pthread_getattr_np, which calls malloc and reads /proc.
#pragma once

#include "common/base/base.h"

// Call on the main thread.
void own_stack_prepare(void);

// Is the address on the thread's own stack? If so, all from there to the top can be read.
bool own_stack_reaches(uintptr_t stack_pointer);

// Does this word lie in the part that own_stack_reaches has confirmed?
bool own_stack_holds(uintptr_t address);

// Runs rare work that needs a deep stack on a stack of the library's own. The program's stack may
// be only a few KiB.
#pragma once

// Signals other than SIGBUS are blocked until `function` returns, so that the program's handlers
// never run on this stack. Calls may nest. `function` must not throw.
void spare_stack_run(void (*function)(void *), void *argument);

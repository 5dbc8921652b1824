// Runs rare work that needs a deep stack on one of the shim's own. The program's may be a few KiB.
#pragma once

// Signals other than SIGBUS wait until `function` returns, so that no handler finds itself on a
// stack that it does not know. Calls may nest. `function` must not throw.
void spare_stack_run(void (*function)(void *), void *argument);

// What happens when a thread that has used TVM ends.
#pragma once

// For thread_prepare.
void thread_exit(void *state);

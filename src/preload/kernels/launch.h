// Lends a kernel's operator and stacks to the pool threads that run its tasks.
#pragma once

#include "preload/state/callers.h"
#include "preload/state/context.h"

// The context for the tasks of a launch that the calling thread is about to begin.
struct context launch_context(struct call call);

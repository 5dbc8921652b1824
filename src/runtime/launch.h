// Lends a kernel's operator and stacks to the pool threads that run its tasks.
#pragma once

#include "runtime/callers.h"
#include "runtime/context.h"

// It must last for as long as its tasks may run.
struct launch {
    struct context context; // for the tasks
    struct call call;
    atomic_bool needed;
};

void launch_begin(struct launch *launch, struct call call);
void launch_end(struct launch *launch);

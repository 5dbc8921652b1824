// A kernel that is not wrapped has no stacks in its context, so Python's frames are read here.
#include "preload/kernels/launch.h"

#include "common/os/lock.h"
#include "preload/kernels/place.h"

struct context launch_context(struct call call) {
    struct thread *thread = thread_get();
    if (!thread || lock_reentered())
        return (struct context){0};
    ledger_ref native_stack = place_caller(thread, (struct device){0}, call)->stack;
    struct context context = thread->context;
    context.key.native_stack = native_stack;
    if (!context.has_stacks)
        context.key.python_stack = stack_python();
    context.has_stacks = context.is_task = true;
    return context;
}

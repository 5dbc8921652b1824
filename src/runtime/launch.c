// Most parallel kernels take no workspace. For those, Python's frames are read only once.
#include "runtime/launch.h"

#include "os/lock.h"
#include "runtime/place.h"

void launch_begin(struct launch *launch, struct call call) {
    struct thread *thread = thread_get();
    launch->call = call;
    launch->needed = false;
    if (!thread || lock_reentered()) {
        launch->context = (struct context){0};
        return;
    }
    struct caller *caller = place_caller(thread, (struct device){0}, call);
    if (caller->tasks_allocate || !caller->python_stack)
        caller->python_stack = place_python_stack(thread);
    launch->context = thread->context;
    launch->context.key.launcher_stack = caller->stack;
    launch->context.launcher_python_stack = caller->python_stack;
    launch->context.launcher_needed = &launch->needed;
}

void launch_end(struct launch *launch) {
    struct thread *thread = thread_current;
    if (launch->needed && thread && !lock_reentered())
        place_caller(thread, (struct device){0}, launch->call)->tasks_allocate = true;
}

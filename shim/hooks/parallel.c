// A pool thread's stack has no kernel on it. A trampoline gives it the launcher's operator and
// stack.
#include "hooks/hooks.h"
#include "hooks/originals.h"
#include "ledger/writer.h"
#include "runtime/kernel.h"

typedef int task_function(int task, void *environment, void *data);
typedef int launch_function(task_function *, void *data, int tasks);

struct launch {
    task_function *function;
    void *data;
    struct kernel_launch state;
};

static int run_task(int task, void *environment, void *data) {
    const struct launch *launch = data;
    KERNEL_FRAME(frame);
    kernel_enter_task(&frame, &launch->state.context);
    return launch->function(task, environment, launch->data);
}

// When the launcher's own task throws, TVM unwinds without waiting for the pool. Its tasks may
// then still start, so what they read must outlive this call's frame.
static THREAD_LOCAL struct launch outermost;
static THREAD_LOCAL bool launching;

UNWINDING_HANDLER(parallel_unwinding, launching = false)

NOINLINE static int launch(launch_function *original, task_function *function, void *data,
                           int tasks, struct call call) {
    ON_UNWINDING(parallel_unwinding);
    launching = true;
    outermost.function = function;
    outermost.data = data;
    kernel_begin_launch(&outermost.state, call);
    ledger_add_hook(HOOK_PARALLEL);
    int status = original(run_task, &outermost, tasks);
    kernel_end_launch(&outermost.state);
    launching = false;
    return status;
}

EXPORT int TVMBackendParallelLaunch(task_function *function, void *data, int tasks) {
    launch_function *original = originals_get(ORIGINAL_PARALLEL_LAUNCH);
    if (!original)
        return -1;
    return launching ? original(function, data, tasks)
                     : launch(original, function, data, tasks, THIS_CALL);
}

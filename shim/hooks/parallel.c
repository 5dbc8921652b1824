// A pool thread's stack has no kernel on it. A trampoline gives it the launcher's operator and
// stack.
#include "hooks/inspect.h"
#include "hooks/workspace.h"
#include "ledger/write/writer.h"
#include "preload/kernels/kernel.h"
#include "preload/kernels/launch.h"

typedef int task_function(int task, void *environment, void *data);
typedef int launch_function(task_function *, void *data, int tasks);

struct tasks {
    task_function *function;
    void *data;
    struct context context;
};

static int run_task(int task, void *environment, void *data) {
    const struct tasks *tasks = data;
    KERNEL_FRAME(frame);
    kernel_enter_task(&frame, &tasks->context);
    return tasks->function(task, environment, tasks->data);
}

// When the launcher's own task throws, TVM unwinds without waiting for the pool. Its tasks may
// then still start, so what they read must outlive this call's frame.
static THREAD_LOCAL struct tasks outermost;
static THREAD_LOCAL bool launching;

UNWINDING_HANDLER(parallel_unwinding, launching = false)

NOINLINE static int launch(launch_function *original, task_function *function, void *data,
                           int tasks, struct call call) {
    ON_UNWINDING(parallel_unwinding);
    launching = true;
    outermost.function = function;
    outermost.data = data;
    outermost.context = launch_context(call);
    ledger_add_hook(HOOK_PARALLEL);
    int status = original(run_task, &outermost, tasks);
    launching = false;
    return status;
}

EXPORT int TVMBackendParallelLaunch(task_function *function, void *data, int tasks) {
    launch_function *original = inspect_original(ORIGINAL_PARALLEL_LAUNCH);
    if (!original)
        return -1;
    return launching ? original(function, data, tasks)
                     : launch(original, function, data, tasks, THIS_CALL);
}

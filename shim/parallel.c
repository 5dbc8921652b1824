// A pool thread's stack has no kernel on it. A trampoline gives it the launcher's operator and
// stack.
#include "core/kernel.h"
#include "hooks.h"
#include "ledger/writer.h"
#include "originals.h"

typedef int task_function(int task, void *environment, void *data);

struct launch {
    task_function *function;
    void *data;
    struct context context;
};

static int run_task(int task, void *environment, void *data) {
    const struct launch *launch = data;
    KERNEL_FRAME(frame) = kernel_enter_task(&launch->context);
    return launch->function(task, environment, launch->data);
}

// When the launcher's own task throws, TVM unwinds without waiting for the pool. Its tasks may
// then still start, so what they read must outlive this call's frame.
static THREAD_LOCAL struct launch outermost;
static THREAD_LOCAL bool launching;

static void end_launch(const bool *nested) {
    launching = *nested;
}

EXPORT int TVMBackendParallelLaunch(task_function *function, void *data, int tasks) {
    int (*original)(task_function *, void *, int) = originals_get(ORIGINAL_PARALLEL_LAUNCH);
    if (!original)
        return -1;
    bool nested CLEANUP(end_launch) = launching;
    if (nested)
        return original(function, data, tasks);
    launching = true;
    outermost = (struct launch){function, data, kernel_context_for_tasks(THIS_CALL)};
    ledger_add_hook(HOOK_PARALLEL);
    return original(run_task, &outermost, tasks);
}

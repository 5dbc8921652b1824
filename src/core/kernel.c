// Kernel calls also name the storage that waits, and drive the timeline when nothing allocates.
#include "core/kernel.h"

#include "core/lock.h"
#include "core/scratch.h"
#include "stats/intern.h"
#include "stats/timeline.h"

#include <string.h>

ledger_ref kernel_name(const char *name) {
    if (lock_reentered())
        return 0;
    lock_take();
    ledger_ref ref = intern_text(name, strlen(name));
    lock_drop();
    return ref;
}

struct kernel_frame kernel_enter_task(const struct context *context) {
    struct thread *thread = thread_get();
    if (!thread)
        return (struct kernel_frame){0};
    struct kernel_frame frame = {thread, thread->context};
    thread->context = *context;
    return frame;
}

struct kernel_frame kernel_enter(ledger_ref op, labels_describer *describe, const void *arguments) {
    struct kernel_frame frame = kernel_enter_task(&(struct context){.op = op});
    if (!frame.thread)
        return frame;
    labels_resolve(frame.thread, op, describe, arguments);
    thread_count_kernel(frame.thread);
    if (UNLIKELY(timeline_due()) && !lock_reentered())
        thread_check_in(frame.thread);
    return frame;
}

void kernel_leave(const struct kernel_frame *frame) {
    if (frame->thread)
        frame->thread->context = frame->outer;
}

struct context kernel_context_for_tasks(struct call call) {
    struct thread *thread = thread_get();
    if (!thread || lock_reentered())
        return (struct context){0};
    return (struct context){thread->context.op,
                            scratch_caller(thread, (struct device){0}, call)->stack,
                            thread_python(thread)};
}

// Every return from a VM function that ran a kernel ends a call, even a nested one. Greenlets can
// leave VMs out of order, so waiting for the outermost return could stop the count for good.
#include "preload/track/calls.h"

#include "common/os/lock.h"
#include "preload/stats/ages.h"
#include "preload/track/small_workspace.h"

static void end_call(struct thread *thread) {
    if (LIKELY(!ages_end_call()) || lock_reentered())
        return;
    lock_take();
    thread_flush(thread);
    ages_note_progress();
    lock_drop();
}

bool calls_enter_vm(uint32_t identity) {
    struct thread *thread = thread_get();
    if (!thread)
        return false;
    if (!thread->vm.depth++) {
        thread->vm.identity = identity;
        thread->vm.entries++;
    }
    thread->vm.last_use = ages_now();
    return true;
}

static void leave_vm(void) {
    struct thread *thread = thread_current;
    if (!thread || !thread->vm.depth)
        return;
    thread->vm.depth--;
    if (thread->vm.ran_kernel)
        end_call(thread);
    thread->vm.ran_kernel = false;
    thread->vm.last_use = ages_now();
}

void calls_leave_vm(const bool *entered) {
    if (*entered)
        leave_vm();
}

UNWINDING_HANDLER(calls_unwinding, leave_vm())

// All kernels of one VM call record the same last use, though other threads' calls advance the
// clock meanwhile.
void calls_note_tensor(struct device device, const void *pointer) {
    struct thread *thread = thread_current;
    if (UNLIKELY(!thread || lock_reentered()))
        return;
    if (UNLIKELY(last_uses_are_full(&thread->last_uses))) {
        lock_take();
        last_uses_flush(&thread->last_uses);
        lock_drop();
    }
    uint64_t last_use = thread->vm.depth ? thread->vm.last_use : ages_now();
    last_uses_note(
        &thread->last_uses,
        (struct pending_use){.pointer = pointer, .device = device, .last_use = last_use});
}

void calls_end_kernel(bool failed) {
    struct thread *thread = thread_current;
    if (!thread)
        return;
    bool is_outermost = thread->kernels.count <= 1;
    if (UNLIKELY(failed) && is_outermost && thread->small.depth && !lock_reentered())
        small_move_to_table(thread);
    if (thread->vm.depth)
        thread->vm.ran_kernel = true;
    else if (is_outermost)
        end_call(thread);
}

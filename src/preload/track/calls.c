// Greenlets can leave VMs out of order. Each VM's function therefore ends a call, nested or not, so
// that the count never stands still.
#include "preload/track/calls.h"

#include "common/os/lock.h"
#include "preload/stats/ages.h"
#include "preload/track/scratch.h"

static void end_call(struct thread *thread) {
    if (LIKELY(!ages_end_call()) || lock_reentered())
        return;
    lock_take();
    thread_settle(thread);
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
    thread->vm.stamp = ages_now();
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
    thread->vm.stamp = ages_now();
}

void calls_leave_vm(const bool *entered) {
    if (*entered)
        leave_vm();
}

UNWINDING_HANDLER(calls_unwinding, leave_vm())

// Other threads' calls end while this one runs, but all its kernels give one stamp.
void calls_note_tensor(struct device device, const void *pointer) {
    struct thread *thread = thread_current;
    if (UNLIKELY(!thread || lock_reentered()))
        return;
    if (UNLIKELY(stamps_are_full(&thread->stamps))) {
        lock_take();
        stamps_settle(&thread->stamps);
        lock_drop();
    }
    uint64_t stamp = thread->vm.depth ? thread->vm.stamp : ages_now();
    stamps_note_use(&thread->stamps,
                    (struct stamps_use){.pointer = pointer, .device = device, .stamp = stamp});
}

void calls_end_kernel(bool failed) {
    struct thread *thread = thread_current;
    if (!thread)
        return;
    bool is_outermost = thread->kernels.count <= 1;
    if (UNLIKELY(failed) && is_outermost && thread->scratch.depth && !lock_reentered())
        scratch_strand(thread);
    if (thread->vm.depth)
        thread->vm.ran_kernel = true;
    else if (is_outermost)
        end_call(thread);
}

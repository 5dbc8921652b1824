// The running kernel is found first, since a stack may have to be continued from its frame.
#include "runtime/place.h"

#include "os/lock.h"
#include "runtime/kernel.h"

ledger_ref place_native_stack(struct thread *thread, const struct walk_origin *origin) {
    return stack_native(&thread->stacks, origin, kernel_locate(thread));
}

NOINLINE struct caller *place_caller(struct thread *thread, struct device device,
                                     struct call call) {
    ASSERT_UNLOCKED();
    const struct walk_origin *kernel_caller = kernel_locate(thread);
    bool added;
    struct caller *caller =
        callers_get(&thread->callers, place_caller_key(thread, device, call), &added);
    if (!added)
        return caller;
    ledger_ref launchers = thread->context.key.launcher_stack;
    caller->stack = launchers ? launchers : stack_native(NULL, &WALK_FROM_CALLER, kernel_caller);
    return caller;
}

ledger_ref place_python_stack(const struct thread *thread) {
    const struct context *context = &thread->context;
    if (context->launcher_needed)
        atomic_store_explicit(context->launcher_needed, true, memory_order_relaxed);
    ledger_ref own = stack_python();
    return own ? own : context->launcher_python_stack;
}

struct ledger_site_key place_site_key(const struct thread *thread, const struct scope *scope,
                                      ledger_ref native_stack) {
    return (struct ledger_site_key){.scope = scope->index,
                                    .thread = thread->record,
                                    .op = thread->context.key.op,
                                    .native_stack = native_stack,
                                    .python_stack = place_python_stack(thread),
                                    .tag = thread->context.key.tag};
}

void place_forget_all(void) {
    stack_forget();
    callers_forget_all();
}

// The running kernel is found first, since a stack may have to be continued from its frame.
#include "preload/kernels/place.h"

#include "common/os/lock.h"
#include "preload/kernels/kernel.h"

static const struct walk_origin *caller_of(const struct open_kernel *kernel) {
    return kernel ? &kernel->content.caller : NULL;
}

ledger_ref place_native_stack(struct thread *thread, const struct walk_origin *origin) {
    return stack_native(&thread->stacks, origin, caller_of(kernel_locate(thread)));
}

// Did the VM itself call this kernel? A callback inside a VM call can also run kernels or VMs, and
// from any line.
static bool is_called_by_vm(const struct thread *thread, const struct open_kernel *kernel) {
    return kernel->content.from_cpp && thread->vm.depth == 1 && thread->kernels.count == 1;
}

static struct vm_stacks stacks_of(struct thread *thread, const struct open_kernel *kernel) {
    const struct walk_origin *caller = caller_of(kernel);
    struct vm_stacks *kept = &thread->kernels.vm_stacks;
    bool by_vm = is_called_by_vm(thread, kernel);
    if (by_vm && kept->vm_entries == thread->vm.entries &&
        kept->caller.stack_pointer == caller->stack_pointer &&
        kept->caller.return_address == caller->return_address)
        return *kept;
    struct vm_stacks stacks = {.vm_entries = thread->vm.entries,
                               .caller = *caller,
                               .native = stack_native(&thread->stacks, caller, NULL),
                               .python = stack_python()};
    if (by_vm)
        *kept = stacks;
    return stacks;
}

NOINLINE const struct walk_origin *place_kernel(struct thread *thread) {
    struct open_kernel *kernel = kernel_locate(thread);
    if (kernel && !kernel->context.has_stacks) {
        struct vm_stacks stacks = stacks_of(thread, kernel);
        kernel->context.key.native_stack = thread->context.key.native_stack = stacks.native;
        kernel->context.key.python_stack = thread->context.key.python_stack = stacks.python;
        kernel->context.has_stacks = thread->context.has_stacks = true;
    }
    return caller_of(kernel);
}

NOINLINE struct caller *place_caller(struct thread *thread, struct device device,
                                     struct call call) {
    ASSERT_UNLOCKED();
    const struct walk_origin *kernel_caller = place_kernel(thread);
    bool added;
    struct caller *caller =
        callers_get(&thread->callers, place_caller_key(thread, device, call), &added);
    if (added)
        caller->stack = thread->context.is_task
                            ? thread->context.key.native_stack
                            : stack_native(NULL, &WALK_FROM_CALLER, kernel_caller);
    return caller;
}

NOINLINE ledger_ref place_caller_stack(struct thread *thread, const struct caller *caller) {
    return thread->context.has_stacks ? caller->stack
                                      : stack_native(&thread->stacks, &WALK_FROM_CALLER, NULL);
}

static ledger_ref python_stack(const struct thread *thread) {
    ledger_ref own = stack_python();
    return own ? own : thread->context.key.python_stack;
}

struct ledger_site_key place_site_key(const struct thread *thread, const struct scope *scope,
                                      ledger_ref native_stack) {
    return (struct ledger_site_key){.scope = scope->index,
                                    .thread = thread->record,
                                    .op = thread->context.key.op,
                                    .native_stack = native_stack,
                                    .python_stack = python_stack(thread),
                                    .tag = thread->context.key.tag};
}

void place_forget_all(void) {
    stack_forget();
    callers_forget_all();
}

// A kernel that is not wrapped has no stacks in its context, so Python's frames are read here.
struct context place_launch_context(struct call call) {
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

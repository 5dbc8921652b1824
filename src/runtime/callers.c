// The table doubles with the number of kernels. Past a limit it starts again empty.
#include "runtime/callers.h"

#include "os/os.h"
#include "runtime/kernel.h"

#include <string.h>

enum { MOST_CAPACITY = 1 << 16 };

atomic_uint callers_generation;

static void release(const struct callers *callers, struct caller *table, size_t capacity) {
    if (table && table != callers->first)
        os_unmap(table, capacity * sizeof *table);
}

void callers_reset(struct callers *callers) {
    release(callers, callers->table, callers->mask + 1);
    if (callers->count)
        memset(callers->first, 0, sizeof callers->first);
    callers->table = callers->first;
    callers->mask = CALLERS_AT_FIRST - 1;
    callers->count = 0;
    callers->generation = callers_generation;
}

static bool grow(struct callers *callers) {
    struct caller *old = callers->table;
    size_t capacity = callers->mask + 1;
    struct caller *fresh = capacity < MOST_CAPACITY ? os_map(2 * capacity * sizeof *fresh) : NULL;
    if (!fresh)
        return false;
    callers->table = fresh;
    callers->mask = 2 * capacity - 1;
    for (const struct caller *caller = old; caller < old + capacity; caller++) {
        struct context context = {caller->op, {.native_stack = caller->launcher_stack}};
        if (caller->call.address)
            *callers_probe(callers, &context, caller->device, caller->call) = *caller;
    }
    release(callers, old, capacity);
    return true;
}

NOINLINE struct caller *callers_get(struct thread *thread, struct device device, struct call call) {
    struct callers *callers = &thread->callers;
    const struct context *context = &thread->context;
    const struct walk_origin *kernel_caller = kernel_locate(thread);
    if (callers->generation != callers_generation ||
        (2 * callers->count > callers->mask && !grow(callers)))
        callers_reset(callers);
    struct caller *caller = callers_probe(callers, context, device, call);
    if (caller->call.address)
        return caller;
    ledger_ref launcher_stack = context->launcher.native_stack;
    ledger_ref stack =
        launcher_stack ? launcher_stack : stack_native(NULL, &WALK_FROM_CALLER, kernel_caller);
    *caller = (struct caller){.call = call,
                              .op = context->op,
                              .launcher_stack = launcher_stack,
                              .device = device,
                              .stack = stack};
    callers->count++;
    return caller;
}

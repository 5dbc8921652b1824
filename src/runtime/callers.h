// One thread's table of the places that ask for workspace or launch tasks. Each place is unwound
// once, and is then known by its return address, its depth on the stack and the running kernel.
#pragma once

#include "alloc/allocator.h"
#include "base/device.h"
#include "runtime/kernel_state.h"

struct call {
    const void *address; // where the hook returns to
    const void *frame;   // how deep the stack is
};

struct caller {
    struct call call;
    ledger_ref op, launcher_stack;
    struct device device; // type 0 for a launch
    ledger_ref stack;

    // For small workspace.
    uint32_t largest;
    struct ledger_site *site; // once it has had a block
    struct heap_local *bump;  // set with `site`, if scratch_try_bump may serve it

    // For a launch.
    ledger_ref python_stack;
    bool tasks_allocate;
};

enum { CALLERS_AT_FIRST = 32 };

struct callers {
    struct caller *table; // open-addressed; `first` until that is too small
    size_t mask, count;
    unsigned generation;
    struct caller first[CALLERS_AT_FIRST];
};

// Advances when every thread must forget its callers, as when a library is loaded.
extern atomic_uint callers_generation;

// Leaves the table empty and small. Also makes a zeroed one ready.
void callers_reset(struct callers *callers);

struct thread;

// Finds or adds the entry, which lasts until the next call. Brings the thread's context up to date.
// Call without the lock.
struct caller *callers_get(struct thread *thread, struct device device, struct call call);

// Where the search for an entry begins, and nearly always ends.
static inline size_t callers_home(const struct callers *callers, const struct context *context,
                                  struct call call) {
    uint64_t mixed = (uintptr_t)call.address + ((uintptr_t)call.frame << 16) + context->op +
                     context->launcher.native_stack;
    return (mixed * 0x9e3779b97f4a7c15U >> 40) & callers->mask;
}

static inline bool callers_matches(const struct caller *caller, const struct context *context,
                                   struct device device, struct call call) {
    return caller->call.address == call.address && caller->call.frame == call.frame &&
           caller->op == context->op && caller->launcher_stack == context->launcher.native_stack &&
           device_equal(caller->device, device);
}

// The matching entry, or the empty one where it belongs.
static inline struct caller *callers_probe(const struct callers *callers,
                                           const struct context *context, struct device device,
                                           struct call call) {
    for (size_t at = callers_home(callers, context, call);; at = (at + 1) & callers->mask) {
        struct caller *caller = &callers->table[at];
        if (callers_matches(caller, context, device, call) || !caller->call.address)
            return caller;
    }
}

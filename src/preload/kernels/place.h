// Works out where in the program a thread is, and makes a site's key of it.
#pragma once

#include "preload/state/callers.h"
#include "preload/state/kernel_state.h"
#include "preload/state/thread.h"

// The native stack of a hook that was called from `origin`. Brings the thread's context up to date.
ledger_ref place_native_stack(struct thread *thread, const struct walk_origin *origin);

// Brings the thread's context up to date, with the stacks of the call to its kernel. Returns where
// that kernel was called from, or NULL if none is running.
const struct walk_origin *place_kernel(struct thread *thread);

// The entry in the thread's table of callers, which lasts until the next call. Does place_kernel.
struct caller *place_caller(struct thread *thread, struct device device, struct call call);

// That caller's native stack. Outside a wrapped kernel its entry cannot tell who called, so the
// stack is taken anew.
ledger_ref place_caller_stack(struct thread *thread, const struct caller *caller);

static inline struct caller_key place_caller_key(const struct thread *thread, struct device device,
                                                 struct call call) {
    return (struct caller_key){.call = call, .context = thread->context.key, .device = device};
}

// The one function that makes a site's key. Its Python stack is the thread's own, or else its
// launcher's.
struct ledger_site_key place_site_key(const struct thread *thread, const struct scope *scope,
                                      ledger_ref native_stack);

// Addresses may mean other code from now on, or the ledger has room again.
void place_forget_all(void);

// Lends a kernel's operator and stacks to the pool threads that run its tasks.

// The context for the tasks of a launch that the calling thread is about to begin.
struct context launch_context(struct call call);

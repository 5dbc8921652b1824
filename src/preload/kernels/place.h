// Works out where in the program a thread is, and makes of that a site's key, or the context for
// the tasks that the thread launches.
#pragma once

#include "preload/state/callers.h"
#include "preload/state/kernel_state.h"
#include "preload/state/thread.h"

// The native stack of a hook that was called from `origin`. Brings the thread's context up to date.
ledger_ref place_native_stack(struct thread *thread, const struct walk_origin *origin);

// Brings the thread's context up to date, including the stacks of the call to its kernel. Returns
// where that kernel was called from, or NULL if none is running.
const struct walk_origin *place_kernel(struct thread *thread);

// Calls place_kernel, and returns the entry in the thread's table of callers. The pointer is valid
// until the next call.
struct caller *place_caller(struct thread *thread, struct device device, struct call call);

// The caller's native stack. Outside a wrapped kernel the cached stack may be that of another call
// path, so the stack is unwound again.
ledger_ref place_caller_stack(struct thread *thread, const struct caller *caller);

static inline struct caller_key place_caller_key(const struct thread *thread, struct device device,
                                                 struct call call) {
    return (struct caller_key){.call = call, .context = thread->context.key, .device = device};
}

// Every site's key is made here. Its Python stack is the thread's own, or else the launcher's.
struct ledger_site_key place_site_key(const struct thread *thread, const struct scope *scope,
                                      ledger_ref native_stack);

// Drops the cached stacks and callers. Call when a library has been loaded, or when a stalled
// ledger has room again.
void place_forget_all(void);

// The context for the tasks of a parallel launch that the calling thread is about to begin. It
// passes the kernel's operator and stacks on to the pool threads.
struct context place_launch_context(struct call call);

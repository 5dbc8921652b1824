// Works out where in the program a thread is, and makes a site's key of it.
#pragma once

#include "runtime/thread.h"

// The native stack of a hook that was called from `origin`. Brings the thread's context up to date.
ledger_ref place_native_stack(struct thread *thread, const struct walk_origin *origin);

// The same, kept in the thread's table of callers. The entry lasts until the next call.
struct caller *place_caller(struct thread *thread, struct device device, struct call call);

static inline struct caller_key place_caller_key(const struct thread *thread, struct device device,
                                                 struct call call) {
    return (struct caller_key){.call = call, .context = thread->context.key, .device = device};
}

// The Python stack that explains what this thread is doing: its own, or else its launcher's.
ledger_ref place_python_stack(const struct thread *thread);

// The one function that makes a site's key. `native_stack` is from one of the first two above.
struct ledger_site_key place_site_key(const struct thread *thread, const struct scope *scope,
                                      ledger_ref native_stack);

// Addresses may mean other code from now on, or the ledger has room again.
void place_forget_all(void);

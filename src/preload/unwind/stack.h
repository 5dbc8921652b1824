// Turns the calling thread's native and Python stacks into ledger records.
//
// This code runs inside other code's locks. After stack_start it takes none of the loader's locks,
// calls no malloc, reads only this thread's frames, and moves to a spare stack for deep work.
#pragma once

#include "ledger/format/format.h"
#include "preload/unwind/walk.h"

enum { STACK_CACHE_SLOTS = 6 };

// The last few native stacks of one thread. Starts zeroed.
struct stack_cache {
    unsigned generation, used, next;
    ledger_ref refs[STACK_CACHE_SLOTS];
    struct walk_trace traces[STACK_CACHE_SLOTS];
};

// 0 frames turns stacks off.
void stack_start(unsigned frames);

// Both return 0 when there is no stack to give, and INTERN_NO_ROOM when it cannot be stored.
// `cache` may be NULL. `beyond` is as in struct walk.
ledger_ref stack_native(struct stack_cache *cache, const struct walk_origin *origin,
                        const struct walk_origin *beyond);
ledger_ref stack_python(void);

// These store nothing, and give INTERN_NO_ROOM for a stack that they do not remember.
ledger_ref stack_native_if_known(const struct walk_origin *origin);
ledger_ref stack_python_if_known(void);

// A hash of the native stack from `origin`, unless that is NULL, and with `with_python` of the
// Python stack. Stores nothing.
uint64_t stack_digest(const struct walk_origin *origin, bool with_python);

// These overwrite an earlier stack, in a record that has room for the maximum number of frames. New
// texts and modules use the reserve of ledger/write/intern.h. Once that is spent, a Python frame is
// left out, and a native one has no module.
void stack_rewrite_native(ledger_ref record, const struct walk_origin *origin);
void stack_rewrite_python(ledger_ref record);

// Drops the cached stacks. Call when a library has been loaded, or a stalled ledger has room again.
void stack_forget(void);

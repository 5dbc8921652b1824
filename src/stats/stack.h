// Turns the current native and Python stacks into ledger records. Call without the lock.
#pragma once

#include "ledger/format.h"
#include "stats/python.h"

enum { STACK_CACHE_SLOTS = 1024 };

// One thread's memory of stacks that it has seen, by hash. Starts zeroed.
struct stack_cache {
    struct {
        uint64_t hash;
        ledger_ref ref;
    } slots[STACK_CACHE_SLOTS];
};

// 0 frames turns stacks off.
void stack_start(unsigned frames);

// Both return 0 when there is no stack to give. Pass `in_kernel` under generated code, which may
// be JIT-compiled or unloaded later.
ledger_ref stack_native(struct stack_cache *cache, bool in_kernel);
ledger_ref stack_python(struct stack_cache *cache, struct python_thread thread);

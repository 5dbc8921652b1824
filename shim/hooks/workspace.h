// The code that all hooks for kernel workspace share. Generated code reaches it through two C
// functions (backend.c). Contrib libraries, and runtimes that cannot be interposed, reach it
// through the DeviceAPI (device.c).
#pragma once

#include "abi/abi.h"
#include "preload/state/callers.h"

// Where the running hook was called from.
#define THIS_CALL \
    ((struct call){.address = __builtin_return_address(0), .frame = __builtin_dwarf_cfa()})

// Tries the fast path of preload/track/small_workspace.h, and returns NULL if it does not apply.
// `cpu` has the methods of the CPU's DeviceAPI, and may be NULL.
void *workspace_try_small(const struct workspace_methods *cpu, struct device device, size_t size,
                          struct ledger_dtype dtype, struct call call);

// While the fast path is calling TVM's pool, no request is open. This then returns the call that is
// being served, and NULL at other times.
const struct call *workspace_pool_call(void);

// Allocates a block that workspace_try_small has declined.
void *workspace_alloc(const struct workspace_methods *tvm, struct device device, size_t size,
                      struct ledger_dtype dtype, struct call call);

// Returns true if the block has been freed. Otherwise the hook must pass it to TVM.
bool workspace_release(const struct workspace_methods *cpu, struct device device, void *pointer);

// Passes such a block to TVM's own C function. That calls the DeviceAPI's hook, which recognizes
// the block with workspace_is_forwarded.
int workspace_forward(int (*original)(int, int, void *), struct device device, void *pointer);
bool workspace_is_forwarded(const void *pointer);

// Is this thread allocating only to learn a runtime's workspace alignment? If so, the hook must
// pass the call to TVM unrecorded. `alignment` is what TVM asks for, or 0.
bool workspace_is_probing(size_t alignment);

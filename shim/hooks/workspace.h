// What every hook for kernel workspace does. Generated code calls two C functions (backend.c);
// contrib libraries, and runtimes that cannot be interposed, call the DeviceAPI (device.c).
#pragma once

#include "abi/abi.h"
#include "preload/state/callers.h"

// Learns how a runtime aligns its workspace, by asking it for one block.

// Is the running call the one that alignment_learn makes? Then it must go to TVM unrecorded.
// `alignment` is what TVM asks for, or 0.
bool alignment_is_probe(size_t alignment);

// Where the running hook was called from.
#define THIS_CALL \
    ((struct call){.address = __builtin_return_address(0), .frame = __builtin_dwarf_cfa()})

// The fast path of preload/track/small_workspace.h, or NULL. `cpu` has the methods of the CPU's
// DeviceAPI, and may be NULL.
void *workspace_try_small(const struct workspace_methods *cpu, struct device device, size_t size,
                          struct ledger_dtype dtype, struct call call);

// The call for which TVM's pool is at work on that path, outside any request. NULL if there is
// none.
const struct call *workspace_pool_call(void);

// For a block that workspace_try_small has declined.
void *workspace_alloc(const struct workspace_methods *tvm, struct device device, size_t size,
                      struct ledger_dtype dtype, struct call call);

// Returns true if the block has been freed. Otherwise the hook must pass it to TVM.
bool workspace_release(const struct workspace_methods *cpu, struct device device, void *pointer);

// Passes such a block to TVM's own C function. That will bring it to the DeviceAPI's hook, where
// workspace_is_forwarded then holds for it.
int workspace_forward(int (*original)(int, int, void *), struct device device, void *pointer);
bool workspace_is_forwarded(const void *pointer);

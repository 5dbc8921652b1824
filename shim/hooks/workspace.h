// What every hook for kernel workspace does. Generated code calls two C functions (backend.c);
// contrib libraries, and runtimes that cannot be interposed, call the DeviceAPI (device.c).
#pragma once

#include "abi/abi.h"
#include "runtime/callers.h"

// Where the running hook was called from.
#define THIS_CALL \
    ((struct call){.address = __builtin_return_address(0), .frame = __builtin_dwarf_cfa()})

// For a block that scratch_try_alloc has declined.
void *workspace_alloc(const struct workspace_methods *tvm, struct device device, size_t size,
                      struct ledger_dtype dtype, struct call call);

// Returns true if tvmem freed the block. Otherwise the hook must pass it to TVM.
bool workspace_release(struct device device, void *pointer);

// Passes such a block to TVM's own C function. That will bring it to the DeviceAPI's hook, where
// workspace_is_forwarded then holds for it.
int workspace_forward(int (*original)(int, int, void *), struct device device, void *pointer);
bool workspace_is_forwarded(const void *pointer);

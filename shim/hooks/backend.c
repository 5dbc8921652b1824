// The two exported functions through which generated code takes and frees workspace.
#include "hooks/device.h"
#include "hooks/inspect.h"
#include "hooks/workspace.h"
#include "ledger/write/writer.h"
#include "preload/track/scratch.h"

static void *call_original_alloc(void *unused, struct device device, size_t size,
                                 struct ledger_dtype dtype) {
    void *(*original)(int, int, uint64_t, int, int) = inspect_original(ORIGINAL_ALLOC_WORKSPACE);
    void *pointer =
        original ? original(device.type, device.id, size, dtype.code, dtype.bits) : NULL;
    if (pointer)
        device_attach(device);
    return pointer;
}

static void call_original_free(void *unused, struct device device, void *pointer) {
    int (*original)(int, int, void *) = inspect_original(ORIGINAL_FREE_WORKSPACE);
    if (original)
        original(device.type, device.id, pointer);
}

NOINLINE static void *backend_alloc(struct device device, size_t size, int code, int bits,
                                    struct call call) {
    static const struct workspace_methods tvm = {.alloc = call_original_alloc,
                                                 .free = call_original_free};
    struct ledger_dtype dtype = {.code = (uint8_t)code, .bits = (uint8_t)bits, .lanes = 1};
    void *pointer = workspace_try_scratch(device_cpu_workspace(), device, size, dtype, call);
    if (pointer)
        return pointer;
    if (inspect_original(ORIGINAL_ALLOC_WORKSPACE) && device.type == DEVICE_CPU)
        device_attach(device);
    ledger_add_hook(HOOK_WORKSPACE);
    return workspace_alloc(&tvm, device, size, dtype, call);
}

EXPORT void *TVMBackendAllocWorkspace(int type, int id, uint64_t size, int code, int bits) {
    struct device device = {type, id};
    void *pointer = scratch_try_bump(device, size, THIS_CALL);
    return LIKELY(pointer) ? pointer : backend_alloc(device, size, code, bits, THIS_CALL);
}

NOINLINE static int backend_free(struct device device, void *pointer) {
    if (workspace_release(device_cpu_workspace(), device, pointer))
        return 0;
    int (*original)(int, int, void *) = inspect_original(ORIGINAL_FREE_WORKSPACE);
    return original ? workspace_forward(original, device, pointer) : -1;
}

EXPORT int TVMBackendFreeWorkspace(int type, int id, void *pointer) {
    return LIKELY(type == DEVICE_CPU && scratch_try_unbump(pointer))
               ? 0
               : backend_free((struct device){type, id}, pointer);
}

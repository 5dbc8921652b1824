// The data-space functions of the C API, in TVM 0.7 to 0.20 and in the C runtime.
//
// If the runtime has a DeviceAPI behind them, the hooks in its vtable do the work. Otherwise these
// functions allocate through the router themselves.
#include "abi/abi.h"
#include "hooks/device.h"
#include "hooks/inspect.h"
#include "ledger/write/writer.h"
#include "preload/track/router.h"
#include "preload/track/uses.h"

enum { FAILED = -1, TENSOR_ALIGNMENT = 128 };

typedef int flat_function(struct device, size_t size, size_t alignment, struct ledger_dtype,
                          void **out);
typedef int scoped_function(struct device, int dimensions, const int64_t *shape,
                            struct ledger_dtype, const char *mem_scope, void **out);
typedef int free_function(struct device, void *pointer);

static bool is_direct(const void *original, struct device device) {
    // Attach in either case, since a block allocated here may be freed through the vtable.
    bool attached = device.type == DEVICE_CPU && device_api_exists() && device_attach(device);
    if (attached || !device_api_exists())
        ledger_add_hook(HOOK_C_API);
    return !device_api_exists() || (!original && attached);
}

// A device's first allocation can come before its vtable is patched. It is recorded here instead.
static int finish(struct entered entered, struct device device, int status, void *const *out) {
    if (status == 0 && (!device_api_exists() || device_attach(device)))
        router_leave(entered, *out);
    return status;
}

EXPORT NOINLINE int TVMDeviceAllocDataSpace(struct device device, size_t size, size_t alignment,
                                            struct ledger_dtype dtype, void **out) {
    ROUTER_FRAME(frame);
    flat_function *original = inspect_original(ORIGINAL_ALLOC_DATA);
    bool direct = is_direct(original, device);
    struct ask ask = {.device = device, .role = ROLE_TENSOR, .dtype = dtype};
    struct admitted admitted = router_enter_sized(&frame, &ask, size);
    void *pointer = direct ? router_supply(admitted, max_u64(alignment, TENSOR_ALIGNMENT)) : NULL;
    if (pointer) {
        *out = router_leave(admitted.entered, pointer);
        return 0;
    }
    // A request over the limit fails here, because a C runtime cannot be trusted to refuse an
    // impossible size. With a DeviceAPI, the vtable's hook refuses it.
    bool refused = direct && admitted.size != size;
    int status = original && !refused ? original(device, size, alignment, dtype, out) : FAILED;
    return finish(admitted.entered, device, status, out);
}

EXPORT int TVMDeviceAllocDataSpaceWithScope(struct device device, int dimensions,
                                            const int64_t *shape, struct ledger_dtype dtype,
                                            const char *mem_scope, void **out) {
    ROUTER_FRAME(frame);
    scoped_function *original = inspect_original(ORIGINAL_ALLOC_SCOPED);
    bool direct = is_direct(original, device);
    struct ask ask = {
        .device = device, .role = ROLE_TENSOR, .dtype = dtype, .mem_scope = mem_scope};
    struct entered entered = router_enter_shaped(&frame, &ask, dimensions, shape);
    int status = FAILED;
    if (direct && scopes_is_global(mem_scope) && router_is_outermost(&frame))
        status = TVMDeviceAllocDataSpace(device, request_bytes_of(dimensions, shape, dtype),
                                         TENSOR_ALIGNMENT, dtype, out);
    else if (original)
        status = original(device, dimensions, shape, dtype, mem_scope, out);
    return finish(entered, device, status, out);
}

EXPORT int TVMDeviceFreeDataSpace(struct device device, void *pointer) {
    free_function *original = inspect_original(ORIGINAL_FREE_DATA);
    if ((!original || !device_api_exists()) && uses_release(device, pointer, RELEASE_ALL))
        return 0;
    return original ? original(device, pointer) : FAILED;
}

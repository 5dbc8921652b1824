// The data-space functions of the C API, in TVM 0.7 to 0.20 and in the C runtime.
//
// Where a DeviceAPI lies behind them, its vtable's hooks do the work. Otherwise they route
// directly.
#include "hooks/hooks.h"
#include "hooks/originals.h"
#include "ledger/writer.h"
#include "runtime/recording.h"
#include "runtime/router.h"

#include <string.h>

enum { FAILED = -1, TENSOR_ALIGNMENT = 128 };

typedef int flat_function(struct device, size_t size, size_t alignment, struct ledger_dtype,
                          void **out);
typedef int scoped_function(struct device, int dimensions, const int64_t *shape,
                            struct ledger_dtype, const char *mem_scope, void **out);
typedef int free_function(struct device, void *pointer);

static bool is_direct(const void *original, struct device device) {
    // Attaching comes first either way: a block from here may be freed through the vtable.
    bool attached = device.type == DEVICE_CPU && device_api_exists() && device_attach(device);
    if (attached || !device_api_exists())
        ledger_add_hook(HOOK_C_API);
    return !device_api_exists() || (!original && attached);
}

// A device's first allocation can come before its vtable is patched. The request records that one.
static int finish(struct request *own, struct device device, int status, void *const *out) {
    if (status == 0 && (!device_api_exists() || device_attach(device)))
        router_leave(own, *out);
    return status;
}

EXPORT NOINLINE int TVMDeviceAllocDataSpace(struct device device, size_t size, size_t alignment,
                                            struct ledger_dtype dtype, void **out) {
    REQUEST(own);
    flat_function *original = originals_get(ORIGINAL_ALLOC_DATA);
    bool direct = is_direct(original, device);
    struct request *request = router_enter(&own, device, ROLE_TENSOR, NULL);
    router_describe(request, -1, NULL, dtype);
    size_t asked = router_admit(request, size);
    if (!direct)
        return finish(&own, device,
                      original ? original(device, size, alignment, dtype, out) : FAILED, out);
    void *pointer = router_route(request, size, max_u64(alignment, TENSOR_ALIGNMENT));
    if (pointer) {
        *out = router_leave(&own, pointer);
        return 0;
    }
    int status = original && asked == size ? original(device, size, alignment, dtype, out) : FAILED;
    if (status == 0)
        router_backed(request, *out, size);
    return finish(&own, device, status, out);
}

EXPORT int TVMDeviceAllocDataSpaceWithScope(struct device device, int dimensions,
                                            const int64_t *shape, struct ledger_dtype dtype,
                                            const char *mem_scope, void **out) {
    REQUEST(own);
    scoped_function *original = originals_get(ORIGINAL_ALLOC_SCOPED);
    bool global = !mem_scope || !*mem_scope || strcmp(mem_scope, "global") == 0;
    bool direct = is_direct(original, device);
    struct request *request = router_enter(&own, device, ROLE_TENSOR, mem_scope);
    router_describe(request, dimensions, shape, dtype);
    int status = FAILED;
    if (direct && global && request == &own)
        status = TVMDeviceAllocDataSpace(device, own.block.bytes, TENSOR_ALIGNMENT, dtype, out);
    else if (original)
        status = original(device, dimensions, shape, dtype, mem_scope, out);
    return finish(&own, device, status, out);
}

EXPORT int TVMDeviceFreeDataSpace(struct device device, void *pointer) {
    free_function *original = originals_get(ORIGINAL_FREE_DATA);
    if ((!original || !device_api_exists()) && router_release(device, pointer, RELEASE_ALL))
        return 0;
    return original ? original(device, pointer) : FAILED;
}

// The exported functions through which TVM hands out its objects. Each passes the call on, and has
// the object's vtable hooked before its first use.
#include "abi/abi.h"
#include "hooks/device.h"
#include "hooks/inspect.h"
#include "hooks/storage.h"

static void *get_device(enum original which, struct device device, bool allow_missing) {
    void *api = device.type == DEVICE_CPU ? device_kept_cpu(which) : NULL;
    if (LIKELY(api))
        return api;
    api = device_get(inspect_original(which), device, allow_missing);
    if (api && device.type == DEVICE_CPU && device_keep_cpu(which, api))
        storage_ensure_allocator();
    return api;
}

#define EXPORT_GET_DEVICE(function, symbol, which)                                   \
    EXPORT void *function(struct device device, bool allow_missing) __asm__(symbol); \
    void *function(struct device device, bool allow_missing) {                       \
        return get_device(which, device, allow_missing);                             \
    }

EXPORT_GET_DEVICE(getters_device, ABI_GET, ORIGINAL_GET)
EXPORT_GET_DEVICE(getters_device_0_7, ABI_GET_0_7, ORIGINAL_GET_0_7)

#define EXPORT_GET_ALLOCATOR(function, symbol, which)                        \
    EXPORT void *function(struct device device, int type) __asm__(symbol);   \
    void *function(struct device device, int type) {                         \
        return storage_get_allocator(inspect_original(which), device, type); \
    }

EXPORT_GET_ALLOCATOR(getters_allocator, ABI_GET_ALLOCATOR, ORIGINAL_GET_ALLOCATOR)
EXPORT_GET_ALLOCATOR(getters_allocator_0_8, ABI_GET_ALLOCATOR_0_8, ORIGINAL_GET_ALLOCATOR_0_8)
EXPORT_GET_ALLOCATOR(getters_allocator_0_7, ABI_GET_ALLOCATOR_0_7, ORIGINAL_GET_ALLOCATOR_0_7)

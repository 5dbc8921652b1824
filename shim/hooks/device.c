// Hooks in the vtable of each DeviceAPI, through which all data space passes.
#include "abi/values.h"
#include "base/log.h"
#include "hooks/hooks.h"
#include "hooks/originals.h"
#include "hooks/patch.h"
#include "ledger/writer.h"
#include "os/loaded.h"
#include "os/lock.h"
#include "runtime/recording.h"
#include "runtime/router.h"

// Frees are hooked first, so that no block of tvmem's can reach TVM's free.
enum { FREE, FREE_WORKSPACE, FLAT, SCOPED, ALLOC_WORKSPACE };

typedef void free_method(void *self, struct device, void *pointer);
typedef void *flat_method(void *self, struct device, size_t size, size_t alignment,
                          struct ledger_dtype);
typedef void *scoped_method(void *self, struct device, int dimensions, const int64_t *shape,
                            struct ledger_dtype, void *mem_scope);
typedef void *get_function(struct device, bool allow_missing);

// TVM never changes it, and asks for it twice per tensor. One for each spelling of Get.
static void *_Atomic cpu_apis[ORIGINAL_GET_0_7 + 1];

static struct patch_set devices;
static void *_Atomic last_unknown;          // a vtable that was turned down
static _Atomic uint64_t attached, declined; // a bit per device type

static void *original_of(const void *self, int method) {
    return patch_of(&devices, self)->originals[method];
}

FLATTEN static void hook_free(void *self, struct device device, void *pointer) {
    if (!router_release(device, pointer, RELEASE_ALL))
        ((free_method *)original_of(self, FREE))(self, device, pointer);
}

FLATTEN static void *hook_flat(void *self, struct device device, size_t size, size_t alignment,
                               struct ledger_dtype dtype) {
    REQUEST(own);
    struct request *request =
        alignment_is_probe(alignment) ? NULL : router_enter(&own, device, ROLE_TENSOR, NULL);
    if (request == &own)
        router_describe(request, -1, NULL, dtype);
    size = router_admit(request, size);
    // Within a workspace request, this is TVM's pool fetching a block: that must be TVM's.
    void *pointer = router_route(
        request, size, request && request->role == ROLE_WORKSPACE ? ROUTER_NEVER : alignment);
    if (!pointer) {
        pointer = ((flat_method *)original_of(self, FLAT))(self, device, size, alignment, dtype);
        router_backed(request, pointer, size);
    }
    return router_leave(&own, pointer);
}

// TVM's own method decides which memory scopes exist, and the size and alignment.
FLATTEN static void *hook_scoped(void *self, struct device device, int dimensions,
                                 const int64_t *shape, struct ledger_dtype dtype, void *mem_scope) {
    char name[LEDGER_NAME_BYTES];
    REQUEST(own);
    values_string(mem_scope, name, sizeof name);
    router_describe(router_enter(&own, device, ROLE_TENSOR, name), dimensions, shape, dtype);
    return router_leave(&own, ((scoped_method *)original_of(self, SCOPED))(
                                  self, device, dimensions, shape, dtype, mem_scope));
}

static void *hook_alloc_workspace(void *self, struct device device, size_t size,
                                  struct ledger_dtype dtype) {
    const struct patch *patch = patch_of(&devices, self);
    struct workspace_methods methods = {patch->originals[ALLOC_WORKSPACE],
                                        patch->originals[FREE_WORKSPACE], self};
    return workspace_alloc(&methods, device, size, dtype, THIS_CALL);
}

static void hook_free_workspace(void *self, struct device device, void *pointer) {
    workspace_free(original_of(self, FREE_WORKSPACE), self, device, pointer);
}

void device_patch(const struct image *image, void **vtable, const struct device_layout *layout) {
    const struct patch_hook hooks[PATCH_SLOTS] = {
        [FREE] = {layout->free, hook_free},
        [FREE_WORKSPACE] = {layout->free_workspace, hook_free_workspace},
        [FLAT] = {layout->flat, hook_flat},
        [SCOPED] = {layout->scoped, hook_scoped},
        [ALLOC_WORKSPACE] = {layout->alloc_workspace, hook_alloc_workspace},
    };
    if (patch_vtable_length(image, vtable) >= layout->length &&
        patch_install(&devices, image, vtable, hooks, false)) {
        ledger_add_hook(HOOK_DATA_SPACE);
        ledger_add_hook(HOOK_WORKSPACE);
    }
}

void device_warn_unknown(const struct image *image) {
    log_warn("tensors and VM storage are left to TVM and not recorded: DeviceAPI has an unknown "
             "layout in %s",
             image->path[0] ? image->path : "the program");
}

static get_function *original_get(void) {
    void *function = originals[ORIGINAL_GET];
    return function ? function : originals[ORIGINAL_GET_0_7];
}

bool device_api_exists(void) {
    return original_get() != NULL;
}

bool device_layout_of(const void *function, struct device_layout *layout) {
    struct image runtime;
    if (!loaded_find((uintptr_t)function, &runtime))
        return false;
    bool known = layout_from_base(&runtime, layout);
    // Without the base vtable, the scan has either patched this runtime or said why not.
    if (!known && image_symbol(&runtime, ABI_DEVICE_VTABLE, NULL))
        device_warn_unknown(&runtime);
    return known;
}

NOINLINE static void adopt(get_function *original, void *api) {
    void **vtable = *(void ***)api;
    if (vtable == last_unknown || !recording_active() || lock_reentered())
        return;
    struct image image;
    struct device_layout layout;
    if (device_layout_of(original, &layout) && loaded_find((uintptr_t)vtable, &image))
        device_patch(&image, vtable, &layout);
    if (!patch_of(&devices, api))
        last_unknown = vtable;
}

NOINLINE static void *get(get_function *original, struct device device, bool allow_missing) {
    void *api = original ? original(device, allow_missing) : NULL;
    if (api && UNLIKELY(!patch_of(&devices, api)))
        adopt(original, api);
    return api;
}

static void *get_exported(enum original which, struct device device, bool allow_missing) {
    void *api = device.type == DEVICE_CPU ? cpu_apis[which] : NULL;
    if (LIKELY(api))
        return api;
    api = get(originals_get(which), device, allow_missing);
    if (api && device.type == DEVICE_CPU && patch_of(&devices, api)) {
        cpu_apis[which] = api;
        storage_ensure_allocator();
    }
    return api;
}

EXPORT void *device_get(struct device device, bool allow_missing) __asm__(ABI_GET);
void *device_get(struct device device, bool allow_missing) {
    return get_exported(ORIGINAL_GET, device, allow_missing);
}

EXPORT void *device_get_0_7(struct device device, bool allow_missing) __asm__(ABI_GET_0_7);
void *device_get_0_7(struct device device, bool allow_missing) {
    return get_exported(ORIGINAL_GET_0_7, device, allow_missing);
}

bool device_attach(struct device device) {
    uint64_t bit = (uint64_t)1 << min_u64((uint32_t)device.type, 63); // RPC types share the last
    if (!((attached | declined) & bit)) {
        void *api = get(original_get(), device, true);
        atomic_fetch_or(api && patch_of(&devices, api) ? &attached : &declined, bit);
    }
    return attached & bit;
}

void device_forget_attached(void) {
    attached = declined = 0;
    cpu_apis[ORIGINAL_GET] = cpu_apis[ORIGINAL_GET_0_7] = NULL;
}

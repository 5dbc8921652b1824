// The DeviceAPI hooks. A vtable to put them in comes from hooks/scan.h, from a call to
// DeviceAPI::Get, or from device_attach.
#include "hooks/device.h"

#include "abi/patch.h"
#include "abi/values.h"
#include "abi/vtable.h"
#include "common/base/log.h"
#include "common/os/loaded.h"
#include "common/os/lock.h"
#include "hooks/card.h"
#include "hooks/workspace.h"
#include "ledger/write/writer.h"
#include "preload/state/settings.h"
#include "preload/track/router.h"
#include "preload/track/uses.h"

// Frees are hooked first, so that no block of tvmem's can reach TVM's free.
enum { FREE, FREE_WORKSPACE, FLAT, SCOPED, ALLOC_WORKSPACE };

typedef void free_method(void *self, struct device, void *pointer);
typedef void *flat_method(void *self, struct device, size_t size, size_t alignment,
                          struct ledger_dtype);
typedef void *scoped_method(void *self, struct device, int dimensions, const int64_t *shape,
                            struct ledger_dtype, void *mem_scope);

static void *_Atomic cpu_apis[ORIGINAL_GET_0_7 + 1];

static struct patch_set devices;            // each entry keeps its layout's `current_stream`
static void *_Atomic last_unknown;          // the latest vtable that could not be patched
static _Atomic uint64_t attached, declined; // a bit per device type

static struct workspace_methods cpu_workspace;
static atomic_bool has_cpu_workspace;

static void *original_of(const void *self, int method) {
    return patch_of(&devices, self)->originals[method];
}

// A GPU block is counted from the driver's return in hook_flat until the start of this hook. The
// time that the driver spends allocating or freeing it is left out.
FLATTEN static void hook_free(void *self, struct device device, void *pointer) {
    if (!uses_release(device, pointer, RELEASE_ALL))
        ((free_method *)original_of(self, FREE))(self, device, pointer);
}

FLATTEN static void *hook_flat(void *self, struct device device, size_t size, size_t alignment,
                               struct ledger_dtype dtype) {
    ROUTER_FRAME(frame);
    struct ask ask = {.device = device, .role = ROLE_TENSOR, .dtype = dtype};
    if (UNLIKELY(workspace_pool_call())) {
        ask.role = ROLE_WORKSPACE;
        ask.call = *workspace_pool_call();
        ask.fills_pool = true;
    }
    struct admitted admitted = workspace_is_probing(alignment)
                                   ? router_pass(&frame, size)
                                   : router_enter_sized(&frame, &ask, size);
    void *pointer = router_supply(admitted, alignment);
    if (UNLIKELY(device.type != DEVICE_CPU)) {
        card_note_api(device, self, patch_of(&devices, self)->value);
        router_make_way(admitted);
    }
    if (!pointer)
        pointer =
            ((flat_method *)original_of(self, FLAT))(self, device, admitted.size, alignment, dtype);
    if (UNLIKELY(device.type == DEVICE_CUDA) && pointer)
        card_identify(device);
    return router_leave(admitted.entered, pointer);
}

// TVM's own method decides which memory scopes exist, and the size and alignment.
FLATTEN static void *hook_scoped(void *self, struct device device, int dimensions,
                                 const int64_t *shape, struct ledger_dtype dtype, void *mem_scope) {
    char name[LEDGER_NAME_BYTES];
    ROUTER_FRAME(frame);
    values_string(mem_scope, name, sizeof name);
    struct ask ask = {.device = device, .role = ROLE_TENSOR, .dtype = dtype, .mem_scope = name};
    struct entered entered = router_enter_shaped(&frame, &ask, dimensions, shape);
    return router_leave(entered, ((scoped_method *)original_of(self, SCOPED))(
                                     self, device, dimensions, shape, dtype, mem_scope));
}

static struct workspace_methods workspace_methods_of(void *self) {
    const struct patch *patch = patch_of(&devices, self);
    return (struct workspace_methods){.alloc = patch->originals[ALLOC_WORKSPACE],
                                      .free = patch->originals[FREE_WORKSPACE],
                                      .self = self};
}

static void *hook_alloc_workspace(void *self, struct device device, size_t size,
                                  struct ledger_dtype dtype) {
    struct workspace_methods tvm = workspace_methods_of(self);
    void *pointer = workspace_try_small(&tvm, device, size, dtype, THIS_CALL);
    return pointer ? pointer : workspace_alloc(&tvm, device, size, dtype, THIS_CALL);
}

static void hook_free_workspace(void *self, struct device device, void *pointer) {
    if (workspace_is_forwarded(pointer) || !workspace_release(NULL, device, pointer))
        ((workspace_free_method *)original_of(self, FREE_WORKSPACE))(self, device, pointer);
}

void device_patch(const struct image *image, void **vtable, const struct device_layout *layout) {
    const struct patch_hook hooks[PATCH_SLOTS] = {
        [FREE] = {layout->free, hook_free},
        [FREE_WORKSPACE] = {layout->free_workspace, hook_free_workspace},
        [FLAT] = {layout->flat, hook_flat},
        [SCOPED] = {layout->scoped, hook_scoped},
        [ALLOC_WORKSPACE] = {layout->alloc_workspace, hook_alloc_workspace},
    };
    if (vtable_length(image, vtable) >= layout->length &&
        patch_install(&devices, image, vtable, hooks, layout->current_stream)) {
        ledger_add_hook(HOOK_DATA_SPACE);
        ledger_add_hook(HOOK_WORKSPACE);
        card_note_runtime();
    }
}

void device_warn_unknown(const struct image *image) {
    log_warn("tensors and VM storage are left to TVM and not recorded: DeviceAPI has an unknown "
             "layout in %s",
             image->path[0] ? image->path : "the program");
}

static device_getter *original_get(void) {
    void *function = originals_known(ORIGINAL_GET);
    return function ? function : originals_known(ORIGINAL_GET_0_7);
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

NOINLINE static void adopt(device_getter *original, void *api) {
    void **vtable = *(void ***)api;
    if (vtable == last_unknown || !settings_active() || lock_reentered())
        return;
    struct image image;
    struct device_layout layout;
    if (device_layout_of(original, &layout) && loaded_find((uintptr_t)vtable, &image))
        device_patch(&image, vtable, &layout);
    if (patch_of(&devices, api))
        return;
    last_unknown = vtable;
    ledger_withhold_data_hooks();
}

NOINLINE void *device_get(device_getter *original, struct device device, bool allow_missing) {
    void *api = original ? original(device, allow_missing) : NULL;
    if (api && UNLIKELY(!patch_of(&devices, api)))
        adopt(original, api);
    return api;
}

bool device_keep_cpu(enum original getter, void *api) {
    if (!patch_of(&devices, api))
        return false;
    cpu_apis[getter] = api;
    return true;
}

void *device_kept_cpu(enum original getter) {
    return cpu_apis[getter];
}

// The C functions for workspace call this DeviceAPI only if they belong to the same runtime.
static void keep_cpu_workspace(void *api) {
    struct image runtime;
    if (!loaded_find((uintptr_t)original_get(), &runtime) ||
        !image_holds(&runtime, (uintptr_t)originals_known(ORIGINAL_ALLOC_WORKSPACE), 1, PF_X))
        return;
    lock_take();
    if (!has_cpu_workspace && cpu_workspace.self != api)
        cpu_workspace = workspace_methods_of(api);
    has_cpu_workspace = true;
    lock_drop();
}

const struct workspace_methods *device_cpu_workspace(void) {
    return has_cpu_workspace ? &cpu_workspace : NULL;
}

bool device_attach(struct device device) {
    uint64_t bit = (uint64_t)1 << min_u64((uint32_t)device.type, 63); // RPC types share the last
    if (!((attached | declined) & bit)) {
        void *api = device_get(original_get(), device, true);
        bool is_patched = api && patch_of(&devices, api);
        if (is_patched && device.type == DEVICE_CPU && !lock_reentered())
            keep_cpu_workspace(api);
        atomic_fetch_or(is_patched ? &attached : &declined, bit);
    }
    return attached & bit;
}

void device_forget_attached(void) {
    attached = declined = 0;
    has_cpu_workspace = false;
    cpu_apis[ORIGINAL_GET] = cpu_apis[ORIGINAL_GET_0_7] = NULL;
}

// Kernel scratch. Generated code calls the two C functions; contrib libraries, and runtimes that
// cannot be interposed, come through the DeviceAPI's vtable.
#include "core/lock.h"
#include "core/router.h"
#include "core/scratch.h"
#include "hooks.h"
#include "ledger/writer.h"
#include "originals.h"

// The pointer that this thread is passing on to TVM, which will bring it to the vtable's hook.
static THREAD_LOCAL void *forwarded;

NOINLINE static void *alloc_generally(workspace_alloc_method *original, void *self,
                                      struct device device, size_t size, struct ledger_dtype dtype,
                                      struct call call) {
    REQUEST(own);
    struct request *request = router_enter_workspace(&own, device, call);
    if (request != &own)
        return original(self, device, size, dtype);
    router_describe(request, -1, NULL, dtype);
    router_admit(request, size);
    own.pooled = true;
    void *pointer = router_route(request, size, SCRATCH_ALIGNMENT);
    return router_leave(&own, pointer ? pointer : original(self, device, size, dtype));
}

void *workspace_alloc(workspace_alloc_method *original, void *self, struct device device,
                      size_t size, struct ledger_dtype dtype, struct call call) {
    void *pointer =
        thread_current && thread_current->request ? NULL : scratch_try_alloc(device, size, call);
    return pointer ? pointer : alloc_generally(original, self, device, size, dtype, call);
}

static bool released(struct device device, void *pointer) {
    struct thread *thread = thread_current;
    enum scratch_freed freed =
        thread && device.type == DEVICE_CPU ? scratch_free(thread, pointer) : SCRATCH_UNKNOWN;
    return freed == SCRATCH_FREED ||
           (freed == SCRATCH_UNKNOWN && router_release(device, pointer, RELEASE_WORKSPACE));
}

void workspace_free(workspace_free_method *original, void *self, struct device device,
                    void *pointer) {
    if (pointer == forwarded || !released(device, pointer))
        original(self, device, pointer);
}

static void *call_original_alloc(void *unused, struct device device, size_t size,
                                 struct ledger_dtype dtype) {
    void *(*original)(int, int, uint64_t, int, int) = originals_get(ORIGINAL_ALLOC_WORKSPACE);
    void *pointer =
        original ? original(device.type, device.id, size, dtype.code, dtype.bits) : NULL;
    if (pointer)
        device_attach(device);
    return pointer;
}

NOINLINE static void *backend_alloc(struct device device, size_t size, int code, int bits,
                                    struct call call) {
    void *pointer = scratch_try_alloc(device, size, call);
    if (pointer)
        return pointer;
    if (originals_get(ORIGINAL_ALLOC_WORKSPACE) && device.type == DEVICE_CPU)
        device_attach(device);
    ledger_add_hook(HOOK_WORKSPACE);
    struct ledger_dtype dtype = {(uint8_t)code, (uint8_t)bits, 1};
    return alloc_generally(call_original_alloc, NULL, device, size, dtype, call);
}

EXPORT void *TVMBackendAllocWorkspace(int type, int id, uint64_t size, int code, int bits) {
    struct device device = {type, id};
    void *pointer = scratch_try_bump(device, size, THIS_CALL);
    return LIKELY(pointer) ? pointer : backend_alloc(device, size, code, bits, THIS_CALL);
}

static void end_forwarding(void *const *previous) {
    forwarded = *previous;
}

NOINLINE static int backend_free(struct device device, void *pointer) {
    if (released(device, pointer))
        return 0;
    int (*original)(int, int, void *) = originals_get(ORIGINAL_FREE_WORKSPACE);
    void *previous CLEANUP(end_forwarding) __attribute__((unused)) = forwarded;
    forwarded = pointer;
    return original ? original(device.type, device.id, pointer) : -1;
}

EXPORT int TVMBackendFreeWorkspace(int type, int id, void *pointer) {
    return LIKELY(type == DEVICE_CPU && scratch_try_unbump(pointer))
               ? 0
               : backend_free((struct device){type, id}, pointer);
}

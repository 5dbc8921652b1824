// Kernel scratch. Generated code calls the two C functions; contrib libraries, and runtimes that
// cannot be interposed, come through the DeviceAPI's vtable.
#include "hooks/hooks.h"
#include "hooks/originals.h"
#include "ledger/writer.h"
#include "os/lock.h"
#include "runtime/recording.h"
#include "runtime/router.h"
#include "runtime/scratch.h"

// The pointer that this thread is passing on to TVM, which will bring it to the vtable's hook.
static THREAD_LOCAL void *forwarded;

NOINLINE static void *request_workspace(const struct workspace_methods *tvm, struct device device,
                                        size_t size, struct ledger_dtype dtype, struct call call) {
    REQUEST(own);
    struct request *request = router_enter_workspace(&own, device, call);
    if (request != &own)
        return tvm->alloc(tvm->self, device, size, dtype);
    router_describe(request, -1, NULL, dtype);
    router_admit(request, size);
    own.pooled = true;
    void *pointer = router_route(request, size, scratch_alignment);
    return router_leave(&own, pointer ? pointer : tvm->alloc(tvm->self, device, size, dtype));
}

static void *alloc_generally(const struct workspace_methods *tvm, struct device device, size_t size,
                             struct ledger_dtype dtype, struct call call) {
    const struct request *open = thread_current ? thread_current->request : NULL;
    if (alignment_is_probe(0) || (open && device_equal(open->device, device)))
        return tvm->alloc(tvm->self, device, size, dtype);
    if (device.type == DEVICE_CPU && recording_active() && !lock_reentered() &&
        recording_options.workspace != ALLOCATOR_TVM)
        alignment_learn(tvm, device);
    return request_workspace(tvm, device, size, dtype, call);
}

void *workspace_alloc(const struct workspace_methods *tvm, struct device device, size_t size,
                      struct ledger_dtype dtype, struct call call) {
    void *pointer = scratch_try_alloc(device, size, call);
    return pointer ? pointer : alloc_generally(tvm, device, size, dtype, call);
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

static void call_original_free(void *unused, struct device device, void *pointer) {
    int (*original)(int, int, void *) = originals_get(ORIGINAL_FREE_WORKSPACE);
    if (original)
        original(device.type, device.id, pointer);
}

NOINLINE static void *backend_alloc(struct device device, size_t size, int code, int bits,
                                    struct call call) {
    static const struct workspace_methods tvm = {call_original_alloc, call_original_free, NULL};
    void *pointer = scratch_try_alloc(device, size, call);
    if (pointer)
        return pointer;
    if (originals_get(ORIGINAL_ALLOC_WORKSPACE) && device.type == DEVICE_CPU)
        device_attach(device);
    ledger_add_hook(HOOK_WORKSPACE);
    struct ledger_dtype dtype = {(uint8_t)code, (uint8_t)bits, 1};
    return alloc_generally(&tvm, device, size, dtype, call);
}

EXPORT void *TVMBackendAllocWorkspace(int type, int id, uint64_t size, int code, int bits) {
    struct device device = {type, id};
    void *pointer = scratch_try_bump(device, size, THIS_CALL);
    return LIKELY(pointer) ? pointer : backend_alloc(device, size, code, bits, THIS_CALL);
}

UNWINDING_HANDLER(workspace_unwinding, forwarded = NULL)

NOINLINE static int backend_free(struct device device, void *pointer) {
    ON_UNWINDING(workspace_unwinding);
    if (released(device, pointer))
        return 0;
    int (*original)(int, int, void *) = originals_get(ORIGINAL_FREE_WORKSPACE);
    forwarded = pointer;
    int status = original ? original(device.type, device.id, pointer) : -1;
    forwarded = NULL;
    return status;
}

EXPORT int TVMBackendFreeWorkspace(int type, int id, void *pointer) {
    return LIKELY(type == DEVICE_CPU && scratch_try_unbump(pointer))
               ? 0
               : backend_free((struct device){type, id}, pointer);
}

// Allocates workspace on the fast path for small blocks or through the router, and frees both
// kinds.
#include "hooks/workspace.h"

#include "common/os/lock.h"
#include "common/os/unwinding.h"
#include "preload/state/settings.h"
#include "preload/track/router.h"
#include "preload/track/small_workspace.h"
#include "preload/track/uses.h"

enum { MAX_RUNTIMES = 8 };

static const void *_Atomic probed[MAX_RUNTIMES];
static atomic_uint probed_count;
static atomic_bool ever_reached_hook;

static THREAD_LOCAL bool probing;
static THREAD_LOCAL size_t probed_alignment;

static THREAD_LOCAL const void *forwarded;
static THREAD_LOCAL const struct call *pool_call;

bool workspace_is_probing(size_t alignment) {
    if (LIKELY(!probing))
        return false;
    probed_alignment = max_u64(probed_alignment, alignment);
    return true;
}

UNWINDING_HANDLER(probe_unwinding, probing = false)

NOINLINE static void probe(const struct workspace_methods *methods, struct device device) {
    static const struct ledger_dtype bytes = {.code = DTYPE_UNSIGNED, .bits = 8, .lanes = 1};
    ON_UNWINDING(probe_unwinding);
    probing = true;
    probed_alignment = 0;
    void *block = methods->alloc(methods->self, device, 1, bytes);
    if (block)
        methods->free(methods->self, device, block);
    probing = false;
    // A runtime is probed twice, through its C function and through its DeviceAPI. The second probe
    // reuses the pooled block of the first, and learns nothing new. If no probe has ever reached a
    // hook behind the pool, the block's address is the only evidence of the alignment.
    if (probed_alignment)
        ever_reached_hook = true;
    else if (block && !ever_reached_hook)
        probed_alignment = (size_t)1 << __builtin_ctzl((uintptr_t)block | MIN_PAGE_BYTES);
    small_require_alignment(probed_alignment);
}

// TVM can be built to align workspace to more than the usual 64 or 128 bytes, and its kernels then
// rely on that. The alignment is a constant in its code, so each runtime is probed by allocating
// one block, and tvmem's workspace is aligned to match. Call outside any request.
static void learn_alignment(const struct workspace_methods *methods, struct device device) {
    for (size_t i = 0; i < MAX_RUNTIMES; i++)
        if (probed[i] == (const void *)methods->alloc)
            return;
    probe(methods, device);
    probed[probed_count++ % MAX_RUNTIMES] = methods->alloc;
}

UNWINDING_HANDLER(pool_unwinding, pool_call = NULL)

FLATTEN NOINLINE void *workspace_try_small(const struct workspace_methods *cpu,
                                           struct device device, size_t size,
                                           struct ledger_dtype dtype, struct call call) {
    ON_UNWINDING(pool_unwinding);
    const struct caller *caller = small_find_caller(device, size, call);
    if (!caller)
        return NULL;
    if (scopes_at(caller->scope)->heap)
        return small_try_alloc(caller, size);
    if (!cpu)
        return NULL;
    struct caller known = {.site = caller->site, .scope = caller->scope}; // the entry may move
    pool_call = &call;
    void *pointer = cpu->alloc(cpu->self, device, size, dtype);
    pool_call = NULL;
    if (pointer)
        small_record_from_tvm(&known, pointer, size);
    return pointer;
}

const struct call *workspace_pool_call(void) {
    return pool_call;
}

NOINLINE static void *request_workspace(const struct workspace_methods *tvm, struct device device,
                                        size_t size, struct ledger_dtype dtype, struct call call) {
    ROUTER_FRAME(frame);
    struct ask ask = {.device = device,
                      .role = ROLE_WORKSPACE,
                      .dtype = dtype,
                      .call = call,
                      .pooled = true,
                      .kept = true};
    struct admitted admitted = router_enter_sized(&frame, &ask, size);
    void *pointer = router_supply(admitted, small_alignment());
    if (!pointer)
        pointer = tvm->alloc(tvm->self, device, admitted.size, dtype);
    return router_leave(admitted.entered, pointer);
}

void *workspace_alloc(const struct workspace_methods *tvm, struct device device, size_t size,
                      struct ledger_dtype dtype, struct call call) {
    if (workspace_is_probing(0) || router_is_open(device))
        return tvm->alloc(tvm->self, device, size, dtype);
    if (device.type == DEVICE_CPU && settings_active() && !lock_reentered() &&
        settings()->workspace != ALLOCATOR_TVM)
        learn_alignment(tvm, device);
    return request_workspace(tvm, device, size, dtype, call);
}

bool workspace_release(const struct workspace_methods *cpu, struct device device, void *pointer) {
    struct thread *thread = thread_current;
    enum small_freed freed =
        thread && device.type == DEVICE_CPU ? small_free(thread, pointer) : SMALL_UNKNOWN;
    if (freed == SMALL_FOR_TVM && cpu) {
        cpu->free(cpu->self, device, pointer);
        return true;
    }
    return freed == SMALL_FREED ||
           (freed == SMALL_UNKNOWN && uses_release(device, pointer, RELEASE_WORKSPACE));
}

UNWINDING_HANDLER(workspace_unwinding, forwarded = NULL)

NOINLINE int workspace_forward(int (*original)(int, int, void *), struct device device,
                               void *pointer) {
    ON_UNWINDING(workspace_unwinding);
    forwarded = pointer;
    int status = original(device.type, device.id, pointer);
    forwarded = NULL;
    return status;
}

bool workspace_is_forwarded(const void *pointer) {
    return pointer == forwarded;
}

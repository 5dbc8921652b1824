// The harness, and the wrappers through which it makes calls to libc fail.
#include "harness.h"

#include "common/os/loaded.h"
#include "common/os/lock.h"
#include "ledger/write/writer.h"
#include "preload/lifecycle/recording.h"
#include "preload/track/small_workspace.h"
#include "preload/track/uses.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const struct device cpu = {DEVICE_CPU, 0};
static atomic_uint countdown;
void *_Atomic harness_last_malloc;

void harness_fail_call(unsigned nth) {
    countdown = nth;
}

bool harness_failure_pending(void) {
    return countdown > 0;
}

static bool must_fail(void) {
    if (!countdown || --countdown)
        return false;
    errno = ENOMEM;
    return true;
}

void *__real_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset);
void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    return must_fail() ? MAP_FAILED : __real_mmap(address, size, protection, flags, fd, offset);
}

void *__wrap_mmap64(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
    return __wrap_mmap(address, size, protection, flags, fd, offset);
}

int __real_madvise(void *address, size_t size, int advice);
int __wrap_madvise(void *address, size_t size, int advice) {
    return must_fail() ? -1 : __real_madvise(address, size, advice);
}

int __real_posix_memalign(void **out, size_t alignment, size_t size);
int __wrap_posix_memalign(void **out, size_t alignment, size_t size) {
    int error = must_fail() ? ENOMEM : __real_posix_memalign(out, alignment, size);
    harness_last_malloc = error ? NULL : *out;
    return error;
}

void harness_start(const char *data, const char *workspace) {
    setenv("TVMEM_ALLOCATOR", data, true);
    setenv("TVMEM_WORKSPACE", workspace, true);
    setenv("TVMEM_OUT", "/dev/null/ledger", true);
    setenv("TVMEM_STACKS", "0", true);
    int errors = dup(STDERR_FILENO);
    close(STDERR_FILENO); // hides the library's warning that the ledger has no file
    fork_barrier_enter();
    recording_prepare(false);
    loaded_refresh();
    dup2(errors, STDERR_FILENO);
    close(errors);
    recording_begin();
    fork_barrier_leave();
}

// Acts as the AllocDataSpace hook. Within a workspace request, it plays TVM's pool fetching a
// block.
NOINLINE static void *alloc_data(enum ledger_role role, size_t size, size_t alignment) {
    ROUTER_FRAME(frame);
    struct admitted admitted = router_enter_sized(
        &frame, &(struct ask){.device = cpu, .role = role, .kept = role == ROLE_STORAGE}, size);
    void *pointer = router_supply(admitted, alignment);
    if (!pointer && admitted.size < GIB &&
        __real_posix_memalign(&pointer, alignment, size + !size) != 0)
        pointer = NULL;
    return router_leave(admitted.entered, pointer);
}

NOINLINE static void *alloc_workspace(size_t size, struct call call) {
    ROUTER_FRAME(frame);
    struct ask ask = {
        .device = cpu, .role = ROLE_WORKSPACE, .call = call, .pooled = true, .kept = true};
    struct admitted admitted = router_enter_sized(&frame, &ask, size);
    void *pointer = router_supply(admitted, small_alignment());
    if (!pointer)
        pointer = alloc_data(ROLE_TENSOR, size, small_alignment());
    return router_leave(admitted.entered, pointer);
}

void *harness_alloc(enum ledger_role role, size_t size, size_t alignment, unsigned place) {
    if (role != ROLE_WORKSPACE)
        return alloc_data(role, size, alignment);
    struct call call = {(const char *)harness_alloc + place, NULL};
    void *pointer = small_try_bump(cpu, size, call);
    const struct caller *caller = pointer ? NULL : small_find_caller(cpu, size, call);
    if (caller)
        pointer = small_try_alloc(caller, size);
    return pointer ? pointer : alloc_workspace(size, call);
}

void harness_free(enum ledger_role role, void *pointer) {
    if (role == ROLE_WORKSPACE) {
        if (small_try_unbump(pointer))
            return;
        enum small_freed freed =
            thread_current ? small_free(thread_current, pointer) : SMALL_UNKNOWN;
        if (freed == SMALL_FREED ||
            (freed == SMALL_UNKNOWN && uses_release(cpu, pointer, RELEASE_WORKSPACE)))
            return;
    }
    if (!uses_release(cpu, pointer, RELEASE_ALL))
        free(pointer);
}

char *harness_ledger(size_t *size) {
    int fd = memfd_create("ledger", MFD_CLOEXEC);
    lock_take();
    bool sent = ledger_send(fd);
    lock_drop();
    cr_assert(sent);
    *size = (size_t)lseek(fd, 0, SEEK_END);
    char *copy = malloc(*size);
    cr_assert_eq(pread(fd, copy, *size, 0), (ssize_t)*size);
    close(fd);
    return copy;
}

uint64_t harness_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return *state >> 33;
}

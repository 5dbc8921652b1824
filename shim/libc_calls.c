// The calls to libc that tvmem's allocators would otherwise be in the way of. The shim exports only
// TVM's symbols, so it rebinds each library's own references instead.
//
// Idle memory must be gone before the first malloc under a new limit. One that is set in another
// way is noticed later: see alloc/room.h. And the kernel lets only a process with a single thread
// change some of its namespaces.
#include "alloc/room.h"
#include "core/recording.h"
#include "core/sweeper.h"
#include "core/upkeep.h"
#include "hooks.h"
#include "patch.h"

#include <errno.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>

// The child of a vfork shares this memory, but not the limits.
static int checked(int result) {
    int saved = errno;
    if (result == 0 && recording_is_this_process())
        upkeep_check_limits();
    errno = saved;
    return result;
}

static int hook_setrlimit(int resource, const struct rlimit *limit) {
    return checked(setrlimit(resource, limit));
}

static int hook_prlimit(pid_t pid, int resource, const struct rlimit *limit, struct rlimit *old) {
    return checked(prlimit(pid, resource, limit, old));
}

// Idle pages would count against the limit on locked memory.
static int hook_mlockall(int flags) {
    if (!recording_is_this_process())
        return mlockall(flags);
    upkeep_reclaim();
    int result = mlockall(flags);
    if (result == 0)
        room_note_locked();
    return checked(result);
}

static int hook_unshare(int flags) {
    if (!recording_is_this_process())
        return unshare(flags);
    sweeper_hold_off();
    int result = unshare(flags);
    sweeper_allow();
    return result;
}

static int hook_setns(int fd, int type) {
    if (!recording_is_this_process())
        return setns(fd, type);
    sweeper_hold_off();
    int result = setns(fd, type);
    sweeper_allow();
    return result;
}

void libc_calls_watch(const struct image *image) {
    static const struct {
        const char *name;
        void *hook;
    } hooks[] = {{"setrlimit", hook_setrlimit}, {"setrlimit64", hook_setrlimit},
                 {"prlimit", hook_prlimit},     {"prlimit64", hook_prlimit},
                 {"mlockall", hook_mlockall},   {"unshare", hook_unshare},
                 {"setns", hook_setns}};
    for (size_t i = 0; !image_is_shim(image) && i < COUNT_OF(hooks); i++)
        if (image_imports(image, hooks[i].name))
            patch_references(image, hooks[i].name, hooks[i].hook);
}

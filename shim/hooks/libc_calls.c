// The calls to libc that tvmem's allocators would otherwise be in the way of. The shim exports only
// TVM's symbols, so it rebinds each library's own references instead.
//
// Idle memory must be gone before the first malloc under a new limit. One that is set in another
// way is noticed later: see alloc/room.h.
#include "hooks/libc_calls.h"

#include "alloc/room.h"
#include "hooks/patch.h"
#include "host/interposed.h"
#include "os/loaded.h"
#include "runtime/settings.h"
#include "runtime/upkeep.h"

#include <errno.h>
#include <sys/resource.h>

// The definitions. The shim's own references will not do: in a program without PIE they can lead
// to that program's stub, and so back to the hook.
static struct {
    int (*setrlimit)(int, const struct rlimit *), (*setrlimit64)(int, const struct rlimit *);
    int (*prlimit)(pid_t, int, const struct rlimit *, struct rlimit *);
    int (*prlimit64)(pid_t, int, const struct rlimit *, struct rlimit *);
    int (*mlockall)(int);
} real;

// The child of a vfork shares this memory, but not the limits.
static int checked(int result) {
    int saved = errno;
    if (result == 0 && settings_active_here())
        upkeep_check_limits();
    errno = saved;
    return result;
}

static int hook_setrlimit(int resource, const struct rlimit *limit) {
    return checked(real.setrlimit(resource, limit));
}

static int hook_setrlimit64(int resource, const struct rlimit *limit) {
    return checked(real.setrlimit64(resource, limit));
}

static int hook_prlimit(pid_t pid, int resource, const struct rlimit *limit, struct rlimit *old) {
    return checked(real.prlimit(pid, resource, limit, old));
}

static int hook_prlimit64(pid_t pid, int resource, const struct rlimit *limit, struct rlimit *old) {
    return checked(real.prlimit64(pid, resource, limit, old));
}

// Idle pages would count against the limit on locked memory.
static int hook_mlockall(int flags) {
    if (!settings_active_here())
        return real.mlockall(flags);
    upkeep_reclaim();
    int result = real.mlockall(flags);
    if (result == 0)
        room_note_locked();
    return checked(result);
}

static const struct rebound_call calls[] = {
    {"setrlimit", hook_setrlimit, (void **)&real.setrlimit},
    {"setrlimit64", hook_setrlimit64, (void **)&real.setrlimit64},
    {"prlimit", hook_prlimit, (void **)&real.prlimit},
    {"prlimit64", hook_prlimit64, (void **)&real.prlimit64},
    {"mlockall", hook_mlockall, (void **)&real.mlockall},
};

static bool rebind(const struct image *image, void *unused) {
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (*calls[i].definition && image_imports(image, calls[i].name))
            patch_references(image, calls[i].name, calls[i].hook);
    return false;
}

void libc_calls_watch(const struct image *image) {
    static bool begun;
    if (!settings_active() || !settings_use_arenas())
        return;
    if (begun) {
        rebind(image, NULL);
        return;
    }
    begun = true;
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        *calls[i].definition = loaded_first(calls[i].name, NULL);
    loaded_each(rebind, NULL);
}

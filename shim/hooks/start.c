// How the library learns of the program, and of each shared object that is loaded.
#include "abi/abi.h"
#include "common/os/loaded.h"
#include "common/os/lock.h"
#include "hooks/inspect.h"
#include "hooks/process.h"
#include "libc/other_malloc.h"
#include "preload/lifecycle/recording.h"

#include <errno.h>
#include <sys/auxv.h>
#include <unistd.h>

static void inspect_at(uintptr_t address, bool program) {
    int saved = errno;
    struct image image;
    fork_barrier_enter();
    loaded_refresh();
    if (loaded_find(address, &image) && program == !image.path[0]) {
        inspect_image(&image);
        other_malloc_watch(&image);
    }
    fork_barrier_leave();
    errno = saved;
}

// Every shared object's _init calls this function if it exists: after relocation, before the
// constructors, and even under RTLD_DEEPBIND. Wrapping dlopen instead would break the caller's
// RUNPATH.
EXPORT void __gmon_start__(void) {
    if (environ) // libc has started
        inspect_at((uintptr_t)__builtin_return_address(0), false);
}

static bool note_first_copy(const struct image *image, void *is_this_one) {
    *(bool *)is_this_one = loaded_self_holds((uintptr_t)image->headers);
    return image_is_tvmem(image);
}

// If two copies of the library are preloaded, the first gets every call. The second only forwards
// malloc.
static bool is_first_copy(void) {
    bool is_this_one = true;
    loaded_each(note_first_copy, &is_this_one);
    return is_this_one;
}

// The program itself is inspected from here. Without PIE, the linker drops its call to
// __gmon_start__.
__attribute__((constructor)) static void start(void) {
    fork_barrier_enter();
    bool is_first = is_first_copy();
    if (is_first) {
        process_prepare();
        recording_begin_early();
    }
    fork_barrier_leave();
    if (is_first)
        inspect_at(getauxval(AT_PHDR), true);
}

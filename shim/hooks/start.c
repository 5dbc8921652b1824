// The shim's part in a process's life: start, each library load, fork and exit.
#include "hooks/hooks.h"
#include "hooks/originals.h"
#include "os/loaded.h"
#include "os/lock.h"
#include "runtime/exit_report.h"
#include "runtime/recording.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

static void after_fork_in_parent(void) {
    recording_after_fork(false);
}

static void after_fork_in_child(void) {
    recording_after_fork(true);
}

static void at_exit(int status, void *unused) {
    recording_finish();
}

// Runs before any other library's constructor, from the first __gmon_start__ call.
static void prepare(void) {
    static atomic_bool prepared;
    if (atomic_exchange(&prepared, true))
        return;
    recording_prepare();
    loaded_refresh();
    exit_report_locate();
    pthread_atfork(recording_before_fork, after_fork_in_parent, after_fork_in_child);
    // Registered this early and tied to no library, it runs after every destructor.
    on_exit(at_exit, NULL);
}

void hooks_inspect(const struct image *image) {
    prepare();
    if (image_is_shim(image))
        return;
    ffi_version_note_image(image);
    if (originals_note_image(image)) {
        recording_begin();
        device_forget_attached();
    }
    scan_image(image);
    recording_note_load();
    if (recording_active() && image_symbol(image, "Py_GetVersion", NULL))
        recording_find_python();
}

static void inspect_at(uintptr_t address, bool program) {
    int saved = errno;
    struct image image;
    gate_enter();
    loaded_refresh();
    if (loaded_find(address, &image) && program == !image.path[0]) {
        hooks_inspect(&image);
        libc_calls_watch(&image);
    }
    gate_leave();
    errno = saved;
}

// Every library's _init calls this if it exists: after relocation, before the constructors, and
// even under RTLD_DEEPBIND. Wrapping dlopen instead would break the caller's RUNPATH.
EXPORT void __gmon_start__(void) {
    if (environ) // libc has started
        inspect_at((uintptr_t)__builtin_return_address(0), false);
}

// The program's own call cannot be counted on: without PIE, the linker drops it.
__attribute__((constructor)) static void start(void) {
    prepare();
    inspect_at(getauxval(AT_PHDR), true);
}

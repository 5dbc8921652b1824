// Starts the parts of the shim in order, and takes them through fork and exit.
#include "runtime/recording.h"

#include "alloc/purge.h"
#include "base/log.h"
#include "capture/own_stack.h"
#include "capture/python.h"
#include "capture/python_exit.h"
#include "ledger/warnings.h"
#include "ledger/writer.h"
#include "os/checker.h"
#include "os/lock.h"
#include "os/os.h"
#include "os/spare_stack.h"
#include "runtime/exit_report.h"
#include "runtime/messages.h"
#include "runtime/place.h"
#include "runtime/saving.h"
#include "runtime/settings.h"
#include "runtime/sweeper.h"
#include "runtime/thread.h"
#include "runtime/thread_exit.h"
#include "stats/events.h"
#include "stats/stats.h"

#include <errno.h>

// The fork under way was made by a signal handler that interrupted the shim.
static THREAD_LOCAL bool forked_in_handler;

void recording_prepare(void) {
    messages_start();
    own_stack_prepare();
    thread_prepare(thread_exit);
    sweeper_prepare();
    settings_read();
    saving_prepare();
}

void recording_note_load(void) {
    if (!settings_active() || lock_reentered())
        return;
    lock_take();
    place_forget_all();
    lock_drop();
}

void recording_find_python(void) {
    static atomic_bool found;
    char version[48];
    if (!settings()->frames || found)
        return;
    enum python_support support = python_start(version, sizeof version);
    found = support != PYTHON_ABSENT;
    if (support == PYTHON_KNOWN)
        ledger_add_hook(HOOK_PYTHON);
    else if (support == PYTHON_UNKNOWN)
        log_note("Python %s is not a version whose frames tvmem can read (CPython 3.10 to 3.14); "
                 "stacks show native frames",
                 version);
}

// Returns whether this call has made it.
static bool make_ledger(bool checked) {
    static bool tried;
    if (tried)
        return false;
    tried = true;
    if (!ledger_begin()) {
        log_print("there is no memory for a ledger; TVM runs unobserved");
        return false;
    }
    warnings_start();
    settings_fix(checked);
    purge_set_cap(settings()->idle);
    blocks_start();
    stats_start(settings()->sites);
    saving_create_file();
    return true;
}

static void begin(void *unused) {
    bool checked = settings_use_arenas() && checker_owns_malloc();
    lock_take();
    bool made = make_ledger(checked);
    lock_drop();
    if (!made)
        return;
    stack_start(settings()->frames);
    lock_take(); // so that it is the same before and after a fork
    thread_start();
    settings_activate();
    lock_drop();
    recording_find_python();
}

void recording_begin(void) {
    ASSERT_IN_GATE();
    if (!settings_active() && !lock_reentered())
        spare_stack_run(begin, NULL);
}

void recording_finish(void) {
    if (!settings_active_here() || saving_is_deferred())
        return;
    if (!lock_reentered()) {
        lock_take();
        thread_settle(thread_current);
        stats_warn_of_stall();
        event_sample();
        lock_drop();
    }
    ledger_finish();
    if (settings()->report && !saving_left_to_run())
        exit_report_print();
}

// From a handler the locks cannot be taken. The child then only gets off its parent's ledger, and
// the shim steps aside in it for good.
void recording_before_fork(void) {
    forked_in_handler = lock_reentered();
    if (!forked_in_handler) {
        sweeper_hold_off();
        lock_before_fork();
    }
    if (!settings_active())
        return;
    if (!forked_in_handler) {
        thread_settle(thread_current);
        heap_before_fork();
    }
    ledger_before_fork();
}

static void continue_in_child(ptrdiff_t moved) {
    if (moved)
        blocks_rebase(moved);
    stats_inherit();
    thread_after_fork_in_child(moved);
    python_exit_after_fork_in_child();
}

void recording_after_fork(bool child) {
    int saved = errno;
    bool active = settings_active();
    ptrdiff_t moved = active ? ledger_after_fork(child) : 0;
    if (active && child)
        saving_defer();
    if (forked_in_handler) {
        lock_busy += child;
    } else {
        if (active)
            heap_after_fork(child);
        if (active && child)
            continue_in_child(moved);
        lock_after_fork(child);
        if (child)
            sweeper_after_fork_in_child();
        else
            sweeper_allow();
    }
    errno = saved;
}

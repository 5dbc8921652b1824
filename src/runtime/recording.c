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
#include "runtime/sweeper.h"
#include "runtime/thread.h"
#include "stats/events.h"
#include "stats/stats.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct options recording_options;
atomic_bool recording_is_active;

static char bad_values[OPTION_COUNT][64];
static char directory[PATH_MAX], run_directory[PATH_MAX];
static bool begun, wants_file, run_reports;

// The fork under way was made by a signal handler that interrupted the shim.
static THREAD_LOCAL bool forked_in_handler;

void recording_prepare(void) {
    messages_start();
    own_stack_prepare();
    thread_prepare();
    sweeper_prepare();
    options_default(&recording_options);
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        const char *value = secure_getenv(option_specs[i].variable);
        if (!options_set(&recording_options, &option_specs[i], value))
            snprintf(bad_values[i], sizeof bad_values[i], "%s", value);
    }
    const char *run = secure_getenv(OPTIONS_RUN_VARIABLE);
    if (run && strlen(run) < sizeof run_directory)
        memcpy(run_directory, run, strlen(run) + 1);
    if (!getcwd(directory, sizeof directory))
        directory[0] = '.';
}

// A symbolic link costs no file space, so it works under `ulimit -f`. One pid can have many: after
// exec, or in several pid namespaces. Their names sort by time.
static bool tell_run(const char *target) {
    char link[PATH_MAX + 48];
    for (uint64_t tag = os_now(); run_directory[0]; tag++) {
        snprintf(link, sizeof link, "%s/%d.%" PRIu64, run_directory, ledger_pid(), tag);
        if (symlink(target, link) == 0)
            return true;
        if (errno != EEXIST)
            break;
    }
    return false;
}

static void create_file(void *unused) {
    wants_file = false;
    bool published = ledger_publish(directory, recording_options.out);
    if (!published)
        log_warn("the ledger is not saved (%s), so a kill loses the figures: cannot create %s",
                 strerrordesc_np(errno), ledger_path());
    run_reports = tell_run(published ? ledger_path() : OPTIONS_RUN_UNSAVED) && published;
}

void recording_ensure_file(void) {
    if (UNLIKELY(wants_file))
        spare_stack_run(create_file, NULL);
}

bool recording_is_this_process(void) {
    return recording_active() && ledger_pid() == getpid();
}

static bool has_arena(enum allocator_kind kind) {
    return kind != ALLOCATOR_TVM && kind != ALLOCATOR_NAIVE;
}

bool recording_uses_arenas(void) {
    return has_arena(recording_options.data) || has_arena(recording_options.workspace);
}

// The caller holds the lock.
static void forget_places(void) {
    stack_forget();
    callers_generation++;
}

void recording_note_load(void) {
    if (!recording_active() || lock_reentered())
        return;
    lock_take();
    forget_places();
    lock_drop();
}

NOINLINE static void retry_ledger(void) {
    if (!ledger_retry_due())
        return;
    lock_take();
    stats_warn_of_stall();
    if (ledger_retry())
        forget_places(); // which remember having had no room
    lock_drop();
}

void recording_catch_up(struct thread *thread) {
    if (UNLIKELY(ledger_stalled()))
        retry_ledger();
    if (LIKELY(!ledger_stalled()))
        thread_ensure_record(thread);
}

static void leave_blocks_to_checker(void) {
    struct options *options = &recording_options;
    options->data = has_arena(options->data) ? ALLOCATOR_TVM : options->data;
    options->workspace = has_arena(options->workspace) ? ALLOCATOR_TVM : options->workspace;
    log_warn("the program runs under a sanitizer or another checker of malloc, from which an arena "
             "would hide errors; TVM allocates, and tvmem only records");
}

static void describe_settings(void) {
    const struct options *options = &recording_options;
    ledger_describe(
        &(struct ledger_settings){.allocator = allocator_names[options->data],
                                  .workspace_allocator = allocator_names[options->workspace],
                                  .frames = options->frames,
                                  .limit = options->limit});
    for (size_t i = 0; i < OPTION_COUNT; i++)
        if (bad_values[i][0])
            log_warn("%s='%s' is not valid: expected %s. Using the default (%s)",
                     option_specs[i].variable, bad_values[i], option_specs[i].valid,
                     option_specs[i].fallback);
}

void recording_find_python(void) {
    static atomic_bool found;
    char version[48];
    if (!recording_options.frames || found)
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

static void begin(void *unused) {
    bool checked = recording_uses_arenas() && checker_owns_malloc();
    lock_take();
    bool first = !begun;
    begun = true;
    bool ready = first && ledger_begin();
    if (ready) {
        warnings_start();
        if (checked)
            leave_blocks_to_checker();
        describe_settings();
        purge_set_cap(recording_options.idle);
        blocks_start();
        stats_start(recording_options.sites);
        create_file(NULL);
    }
    lock_drop();
    if (ready) {
        stack_start(recording_options.frames);
        lock_take(); // so that it is the same before and after a fork
        thread_start();
        recording_is_active = true;
        lock_drop();
        recording_find_python();
    } else if (first) {
        log_print("there is no memory for a ledger; TVM runs unobserved");
    }
}

void recording_begin(void) {
    if (!recording_active() && !lock_reentered())
        spare_stack_run(begin, NULL);
}

void recording_finish(void) {
    if (!recording_is_this_process() || wants_file)
        return;
    if (!lock_reentered()) {
        lock_take();
        thread_settle(thread_current);
        stats_warn_of_stall();
        event_sample();
        lock_drop();
    }
    ledger_finish();
    bool left_to_run =
        run_reports && access(run_directory, F_OK) == 0 && access(ledger_path(), F_OK) == 0;
    if (recording_options.report && !left_to_run)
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
    if (!recording_active())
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
    bool active = recording_active();
    ptrdiff_t moved = active ? ledger_after_fork(child) : 0;
    wants_file |= child && active;
    if (forked_in_handler) {
        lock_busy += child;
    } else {
        if (active)
            heap_after_fork(child);
        if (active && child)
            continue_in_child(moved);
        lock_after_fork(child);
        (child ? sweeper_after_fork_in_child : sweeper_allow)();
    }
    errno = saved;
}

// Starts the parts of the shim in order, and takes them through fork and exit.
#include "core/recording.h"

#include "alloc/idle.h"
#include "core/exit_report.h"
#include "core/lock.h"
#include "core/log.h"
#include "core/thread.h"
#include "ledger/writer.h"
#include "stats/account.h"
#include "stats/python_exit.h"
#include "stats/timeline.h"
#include "stats/unwind.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/single_threaded.h>
#include <unistd.h>

struct options recording_options;
atomic_bool recording_is_active;

static char bad_values[OPTION_COUNT][64];
static char directory[PATH_MAX], run_directory[PATH_MAX];
static bool begun, wants_file, run_reports, had_threads;

void recording_prepare(void) {
    log_start();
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

// A symbolic link costs no file space, so it works under `ulimit -f`.
static bool tell_run(const char *target) {
    enum { MOST_EXECS = 1000 };
    char link[PATH_MAX + 32];
    for (int i = 0; run_directory[0] && i < MOST_EXECS; i++) {
        snprintf(link, sizeof link, "%s/%d.%d", run_directory, ledger->pid, i);
        if (symlink(target, link) == 0)
            return true;
        if (errno != EEXIST)
            break;
    }
    return false;
}

NOINLINE static void create_file(void) {
    int saved = errno;
    wants_file = false;
    bool published = ledger_publish(directory, recording_options.out);
    if (!published)
        log_warn("the ledger is not saved (%s), so a kill loses the figures: cannot create %s",
                 strerrordesc_np(errno), ledger_path());
    run_reports = tell_run(published ? ledger_path() : OPTIONS_RUN_UNSAVED) && published;
    errno = saved;
}

void recording_ensure_file(void) {
    if (UNLIKELY(wants_file))
        create_file();
}

static void describe_settings(void) {
    const struct options *options = &recording_options;
    snprintf(ledger->allocator, sizeof ledger->allocator, "%s", allocator_names[options->data]);
    snprintf(ledger->workspace_allocator, sizeof ledger->workspace_allocator, "%s",
             allocator_names[options->workspace]);
    ledger->frames = options->frames;
    ledger->limit = options->limit;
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

void recording_begin(void) {
    if (recording_active() || lock_reentered())
        return;
    lock_take();
    bool first = !begun;
    begun = true;
    if (first && ledger_begin()) {
        describe_settings();
        account_start(recording_options.sites);
        idle_configure(recording_options.idle);
        blocks_start();
        thread_start();
        timeline_sample();
        create_file();
        recording_is_active = true;
    }
    lock_drop();
    if (first && !recording_active())
        log_print("there is no memory for a ledger; TVM runs unobserved");
    if (!first || !recording_active())
        return;
    // libgcc sets itself up on its first walk. The hooks' cleanups need that done, even when the
    // program throws with a copy of its own.
    void *address;
    gate_enter();
    unwind_thorough(&address, 1);
    stack_start(recording_options.frames);
    recording_find_python();
    gate_leave();
}

void recording_finish(void) {
    if (!recording_active() || wants_file || ledger->pid != getpid())
        return;
    if (!lock_reentered()) {
        lock_take();
        thread_settle(thread_current);
        timeline_sample();
        lock_drop();
    }
    ledger->finished = 1;
    if (recording_options.report && !(run_reports && access(run_directory, F_OK) == 0))
        exit_report_print();
}

void recording_before_fork(void) {
    lock_before_fork();
    had_threads = !__libc_single_threaded;
    if (!recording_active())
        return;
    thread_settle(thread_current);
    heap_before_fork();
    ledger_before_fork();
}

void recording_after_fork(bool child) {
    if (recording_active()) {
        ledger_after_fork(child);
        heap_after_fork(child);
    }
    if (child && recording_active()) {
        account_inherit();
        thread_after_fork_in_child();
        python_exit_after_fork_in_child();
        wants_file = true;
    }
    if (child)
        unwind_after_fork_in_child(had_threads);
    lock_after_fork(child);
}

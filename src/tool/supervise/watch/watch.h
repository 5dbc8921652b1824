// Measures a command and all that it starts, from outside: the most RSS that they held at one
// moment, and what they settled at, with shared pages counted once. Their shared memory counts
// whether or not they map it.
#pragma once

#include "common/base/base.h"
#include "tool/supervise/watch/history.h"
#include "tool/supervise/watch/tree.h"

#include <sys/types.h>

// Keeps the watch's memory in a memfd, where another tvmem can copy it while the command runs.

struct watch;

// Just before the command starts. `directory` has the run's notes. Returns NULL if there is no
// memory or no /proc for it. The other calls take that NULL, and do nothing.
struct watch *watch_prepare(const char *directory);

// A copy of the watch that another `tvmem` is keeping over this run, as it is now. NULL if none can
// be found and read. It is for watch_result and watch_free alone.
struct watch *watch_copy_live(uint64_t run);

// Before watch_start. Asks for the steady RSS, for which sharing is measured below the peak too.
void watch_want_steady(struct watch *watch);

// Starts a thread. Call it with every signal blocked.
void watch_start(struct watch *watch, pid_t command, pid_t sentinel);

// For the faults of an orphan that tvmem has waited for, and those of the command's children.
void watch_note_reaped(struct watch *watch, uint64_t faults);

// After the wait for the command. Processes that are about to end too get a moment to do so.
void watch_stop(struct watch *watch);

struct watch_result {
    uint64_t peak_rss;
    uint64_t max_rss;             // what it may have been between two looks
    uint64_t longest_unsearched;  // a process that it never saw lived no longer than this
    const struct tree *tree;      // its live programs have outlived the command
    const char *root, *directory; // the run's paths lie under the first, which may be empty

    uint64_t shared_at_peak, files_at_peak;
    uint64_t swapped, hugetlb; // the most at one moment
    uint64_t start_time, duration;
    const struct history *shared; // the bytes of shared memory, from its start on
    bool lacks_high_water;        // the kernel keeps none, and does not divide the RSS either

    // The median over the later half of the command's time, which its teardown does not move. 0 if
    // it was not asked for, or the run was too short.
    uint64_t steady_rss;
    uint64_t steady_error_bound; // by how much it may be too low
};

// After watch_stop. False if the watch did not see the whole run.
bool watch_result(const struct watch *watch, struct watch_result *result);

void watch_free(struct watch *watch);

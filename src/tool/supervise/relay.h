// Stands in for a running program: tvmem's signals go to it, its signals to tvmem go on to tvmem's
// parent, and tvmem stops when it stops.
#pragma once

#include "common/base/base.h"
#include "tool/supervise/watch/watch.h"

#include <signal.h>

// A helper process in tvmem's process group. Nobody signals it on purpose, so what reaches it was
// sent to the whole group. It also stays awake while tvmem is stopped.

struct sentinel {
    pid_t pid; // -1 if it could not start; it then sees nothing and wakes nobody
    int socket;
};

// Call with every signal blocked.
struct sentinel sentinel_start(void);
void sentinel_end(struct sentinel sentinel);

// Adds to `counts` the signals that it got since the last call. Those with a value are left out:
// sigqueue cannot address a group.
void sentinel_collect(struct sentinel sentinel, uint64_t counts[NSIG]);

// Makes tvmem a subreaper, so that the command's orphans pass to it and stay within its watch.

struct reaper {
    pid_t command;             // which it leaves to its caller
    struct sentinel *sentinel; // loses its pid if it has ended
    struct watch *watch;
    uint64_t peak_rss; // the highest among the orphans so far
};

// Before the command starts.
void reaper_adopt_orphans(void);

// Waits for each orphan that has ended, and notes a signal that ended it.
void reaper_collect(struct reaper *reaper);

// The signals that came from outside.
struct relay_received {
    sigset_t signals;
    uint64_t times[NSIG]; // of the latest of each
};

// Returns once the reaper's command has ended, and leaves it to be reaped. Call with every signal
// blocked. Zero `received` first.
void relay_run(struct reaper *reaper, struct relay_received *received);

// Takes the signal's default action now, whatever its disposition and the mask. If the process
// lives on, both are as before.
void relay_raise(int signal);

// Runs a command to its end, and passes on the signals that were meant for it.
#pragma once

#include "core/base.h"

#include <spawn.h>
#include <sys/resource.h>

struct child {
    int start_error; // an errno; if set, nothing else is
    int status;      // as from wait
    int interrupt;   // the last SIGINT, SIGTERM, SIGHUP or SIGQUIT that reached tvmem, or 0
    double seconds;
    struct rusage usage;
};

// `actions` may be NULL.
struct child child_run(char **command, const posix_spawn_file_actions_t *actions);

// As a shell reports it: 128 plus the signal, or 126 or 127 if the command could not start.
int child_exit_status(const struct child *child);

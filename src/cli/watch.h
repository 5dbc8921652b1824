// Measures a command and all that it starts, from outside: the most RSS that they held at one
// moment, with shared pages counted once.
#pragma once

#include "cli/watch/tree.h"

struct watch;

// Just before the command starts. `mark` is as for tree_prepare, and must last. Returns NULL if
// there is no memory or no /proc for it. The other calls take that NULL, and do nothing.
struct watch *watch_prepare(const char *mark);

// Starts a thread. Call it with every signal blocked.
void watch_start(struct watch *watch, pid_t command);

// After the wait for the command. Processes that are about to end too get a moment to do so.
void watch_stop(struct watch *watch);

struct watch_result {
    uint64_t peak_rss;
    uint64_t most_rss;           // what it may have been between two looks
    uint64_t longest_unsearched; // a process that it never saw lived no longer than this
    const struct tree *tree;     // its live programs have outlived the command
};

// After watch_stop. False if the watch did not see the whole run.
bool watch_result(const struct watch *watch, struct watch_result *result);

void watch_free(struct watch *watch);

// Makes tvmem a subreaper, so that the command's orphans pass to it and stay within its watch.
#pragma once

#include "tool/supervise/watch/watch.h"
#include "tool/supervise/witness.h"

struct reaper {
    pid_t command;           // which it leaves to its caller
    struct witness *witness; // loses its pid if it has ended
    struct watch *watch;
    uint64_t peak_rss; // the highest among the orphans so far
};

// Before the command starts.
void reaper_adopt_orphans(void);

// Waits for each orphan that has ended, and notes a signal that ended it.
void reaper_collect(struct reaper *reaper);

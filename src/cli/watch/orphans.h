// Tells whether a process whose parent ended unseen belongs to the command. It has passed to an
// ancestor of tvmem, and is known by its environment. tvmem does not make itself a subreaper, since
// the program could tell.
#pragma once

#include "os/proc.h"

enum kinship { KINSHIP_STRANGER, KINSHIP_MEMBER, KINSHIP_UNDECIDED };

struct orphans {
    const char *mark;                    // a NAME=VALUE in the command's environment
    pid_t adopters[PROC_MOST_ANCESTORS]; // those to whom an orphan can pass
    size_t adopter_count;
};

// `parent` is that of the calling process.
void orphans_prepare(struct orphans *orphans, const char *mark, pid_t parent);

bool orphans_is_adopter(const struct orphans *orphans, pid_t pid);

// Reads the process's environment, which can block, so it is not for every process. One in the
// middle of an exec is undecided, and one that may not be read passes for a stranger.
enum kinship orphans_kinship(const struct orphans *orphans, const struct proc_stat *stat);

// The machine's processes, each with whether its kinship to the command has been decided.
#pragma once

#include "common/base/base.h"

#include <sys/types.h>

enum { CENSUS_MOST_PIDS = 1 << 17 };

struct census_entry {
    pid_t pid;
    bool decided;
};

struct census_list {
    struct census_entry items[CENSUS_MOST_PIDS]; // in rising order
    size_t count;
};

struct census {
    struct census_list current, fresh; // the second is only for census_update
};

// Lists the processes again; new ones are undecided. False, with no change, if /proc fails.
bool census_update(struct census *census);

// The pid that the kernel gave out last, to a process or a thread. 0 if it does not say.
uint64_t census_newest_pid(void);

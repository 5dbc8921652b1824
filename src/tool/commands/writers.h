// Finds the running processes that write ledgers.
#pragma once

#include "tool/model/list.h"

#include <sys/types.h>

struct writer {
    pid_t pid;        // as this namespace numbers it, which the ledger may not
    const char *path; // by which this process can open the ledger
};

struct writers {
    LIST_OF(struct writer);
};

// Whether the argument of a verb is a process id, and no file's name.
bool writers_parse_pid(const char *argument, pid_t *pid);

// The process that writes this file; 0 if none is known to.
pid_t writers_of_file(const char *path);

// The process itself if it has a ledger, and then each under it that has. If there is none it
// fails, with the processes that have one. The result lives in `region`.
struct writers writers_under(struct region *region, pid_t pid);

// For an error, such as "processes with a ledger: 41 (python), 57 (server)". The caller frees it.
char *writers_list(void);

// What `tvmem run` does once its command has ended: it puts what it saw from outside into the
// run's ledgers, and reads them.
#pragma once

#include "cli/child.h"
#include "cli/preload.h"
#include "report/model/report.h"

// A process whose ledger could be read.
struct aftermath_process {
    const char *path;
    struct report *report; // with the whole run
};

struct aftermath_processes {
    LIST_OF(struct aftermath_process);
};

// Oldest first. The caller frees each report. With `speaks`, it says what went wrong.
struct aftermath_processes aftermath_collect(struct region *region, uint64_t run,
                                             const struct ledger_paths *ledgers,
                                             const struct child *child, const struct watch *watch,
                                             bool speaks);

// What `tvmem run` does once its command has ended: it puts what it saw from outside into the
// run's ledgers, and reads them. Other verbs can work out the same while the command runs.
#pragma once

#include "tool/model/report.h"
#include "tool/supervise/child.h"
#include "tool/supervise/run_notes.h"
#include "tool/symbols/symbols.h"

// Turns what was seen of a run from outside into the figures and gaps that its ledgers lack.

// A process whose ledger could be read.
struct finished_process {
    const char *path;
    struct report *report; // with the whole run
};

struct finished_processes {
    LIST_OF(struct finished_process);
};

// Oldest first. The caller frees each report. With `speaks`, it says what went wrong.
struct finished_processes finalize_run(struct region *region, uint64_t run,
                                       const struct run_notes *notes, const struct child *child,
                                       const struct watch *watch, bool speaks);

// As gather_live. It changes no file.
struct report *finalize_live_run(uint64_t run, struct symbols *symbols);

// Adds to a ledger what `tvmem run` saw from outside. Whenever it stops, the ledger stays readable.
#pragma once

#include "common/base/error.h"
#include "common/os/os.h"
#include "ledger/read/contents.h"

#include <stdio.h>

// A ledger that the tool has opened to write to.

struct editing {
    FILE *stream;
    struct ledger_contents *ledger; // as it was when it was opened
};

// `file` starts zeroed. `flags` are more for open. It waits for any other tool that has it open.
void editing_close(struct editing *file);
#define OWNED_EDITING CLEANUP(editing_close) struct editing

// What is known of a process that has ended. Each member is 0 if unknown.
struct ledger_ending {
    uint64_t end_time, signal, peak_rss, peak_rss_time, last_rss;
    bool dismissed;
    bool has_exited;
    uint64_t exit_status;
};

// Gives a ledger in memory its ending.
void amend_contents(struct ledger_contents *ledger, const struct ledger_ending *ending);

// Both refuse a ledger whose writer lives or was not `pid`, and one without lineage.
bool amend_ending(const char *path, uint64_t pid, const struct ledger_ending *ending,
                  struct error *error);
bool amend_run_record(const char *path, uint64_t pid, const char *json, struct error *error);

// The writer may live. A ledger from an older library cannot take it.
bool amend_name_wanted(const char *path, struct error *error);

// Asks the writer of a ledger for a new phase. format_phases.h has the record.

// `name` must fit. `memory` is the writer's as of now. `is_pooled` is set if the writer has no room
// for a phase of that name, and will count it in LEDGER_LAST_PHASE.
bool marking_send(const char *path, const char *name, struct os_memory memory, bool *is_pooled,
                  struct error *error);

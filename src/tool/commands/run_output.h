// Sees to it that the name given to `tvmem run -o` never stands for an earlier run. The library
// replaces no file, so that is done here.
#pragma once

#include "tool/supervise/run_notes.h"

struct run_output {
    const char *directory, *pattern;
    char *path;     // NULL if it has the pid in it, and so is new
    char *previous; // where the earlier run's ledger lies meanwhile; NULL if there is none
};

// Before the command starts. Fails if the name is that of any other file, or cannot be cleared.
struct run_output run_output_clear(const char *directory, const char *pattern, const char *program);

// Deletes the earlier ledger if a new one has its name, and otherwise says where it is kept. It may
// rename `ledgers`, whose paths lie in `region`.
void run_output_finish(struct run_output *output, struct region *region,
                       struct run_note_list *ledgers, bool has_failed);

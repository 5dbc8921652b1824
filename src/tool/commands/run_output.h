// Makes sure that the name given to `tvmem run -o` never refers to an earlier run's ledger. The
// library never replaces a file, so that is done here.
#pragma once

#include "tool/supervise/run_notes.h"

struct run_output {
    const char *directory, *pattern;
    char *path;     // NULL if the pattern has the pid in it, which makes the name new
    char *previous; // where the earlier run's ledger lies meanwhile; NULL if there is none
};

// Call before the command starts. Moves an earlier ledger out of the way. Exits with an error if it
// cannot, or if the file is not a ledger.
struct run_output run_output_clear(const char *directory, const char *pattern, const char *program);

// Deletes the earlier ledger if a new one has taken its name, and otherwise says where it is kept.
// It may rename the files in `ledgers`; their new paths live in `region`.
void run_output_finish(struct run_output *output, struct region *region,
                       struct run_note_list *ledgers, bool has_failed);

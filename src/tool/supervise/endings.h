// Works out how each process of a run has ended, from the watch, the notes and the command's
// status.
#pragma once

#include "ledger/read/amend.h"
#include "tool/analysis/run/run_gaps.h"
#include "tool/supervise/child.h"
#include "tool/supervise/run_notes.h"

// All that was seen of a run from outside its ledgers.
struct observed {
    const struct child *child; // NULL while the command runs
    const struct run_notes *notes;
    struct watch_result watch; // its tree is NULL if there is none
};

// Those that ended come first.
size_t endings_program_count(const struct tree *tree);
const struct tree_program *endings_program_at(const struct tree *tree, size_t index);

bool endings_is_process_of(const struct tree_program *program, const struct ledger_header *header);

// NULL if the watch did not see it.
const struct tree_program *endings_find_writer(const struct tree *tree,
                                               const struct ledger_header *header);

// Its `end_time` is 0 if the process is not known to have ended.
struct ledger_ending endings_of(const struct observed *observed,
                                const struct ledger_header *header);

// Notes the command, and any process with a ledger or not, whose end was not an ordinary one.
void endings_note_gaps(const struct observed *observed, struct run_gaps *gaps);

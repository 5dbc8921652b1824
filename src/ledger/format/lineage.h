// Works out which run a process belongs to, and its place there.
//
// A *run* is a command with all that it starts. Under `tvmem run` a variable names it. Under a bare
// preload it begins at the eldest in an unbroken line of ancestors that have the library loaded.
#pragma once

#include "ledger/format/format.h"

#include <sys/types.h>

// The id of the run for which `tvmem run` made this directory.
uint64_t lineage_run_of_directory(const char *directory);

// For a new ledger.
void lineage_begin(struct ledger_header *header);

// When TVM is loaded. Any children until then count as one spawn.
void lineage_count_earlier_children(struct ledger_header *header);

// In the child of a fork, while the header still has the parent's pid. `allocations` is the
// parent's count of them.
void lineage_inherit(struct ledger_header *header, uint64_t allocations);

// Just before the ledger gets its file.
void lineage_save(struct ledger_header *header);

// Was it forked from a process with a ledger, or has any ancestor in its run one now?
bool lineage_has_recorded_ancestor(const struct ledger_header *header);

// Has it written much, while files came or went in /dev/shm? `pid` 0 is the calling process.
bool lineage_may_have_filled_shm(pid_t pid, uint64_t start_ticks);

// As the process exits with `status`. It may be in a signal handler.
void lineage_end(struct ledger_header *header, int status);

// Gives the ledger a file, and tells `tvmem run` where that is.
#pragma once

#include "common/base/base.h"

// Notes the directories, before the program can change them.
void saving_prepare(void);

// That of ledger/format/notes.h; NULL unless the process runs under the tool.
const char *saving_run_directory(void);

// Only under the tool.
void saving_count_fallocated(uint64_t bytes);

void saving_create_file(void);

// A forked child gets its own file only if it allocates. Until then its file is *deferred*.
void saving_defer(void);
bool saving_is_deferred(void);
void saving_ensure_file(void);

// If the ledger is lost, says so once, and sets its file aside. saving_ensure_file does so the
// first time, when a copy over the file may not have ended yet.
void saving_note_loss(void);

// Will `tvmem run` print the report?
bool saving_left_to_run(void);

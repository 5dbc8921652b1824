// One process's recording, from its settings to its last sample.
#pragma once

#include "base/base.h"

// Prints and creates nothing: most processes that inherit the preload never load TVM.
void recording_prepare(void);

// TVM is here: makes the ledger. Repeated calls do nothing.
void recording_begin(void);

// Looks for a Python interpreter; recording_begin does too.
void recording_find_python(void);

// A library has been loaded, so addresses may mean other code from now on.
void recording_note_load(void);

// Marks a normal exit, and prints the report unless `tvmem run` will.
void recording_finish(void);

void recording_before_fork(void);
void recording_after_fork(bool child);

// One process's recording, from its settings to its last sample.
#pragma once

#include "core/options.h"

#include <stdatomic.h>

// Fixed after recording_prepare.
extern struct options recording_options;

// Reads the environment and notes the directory. Prints and creates nothing: most processes that
// inherit the preload never load TVM.
void recording_prepare(void);

// TVM is here: makes the ledger. Repeated calls do nothing. Call without the lock.
void recording_begin(void);

// Looks for a Python interpreter; recording_begin does too. Call inside the gate.
void recording_find_python(void);

extern atomic_bool recording_is_active;
static inline bool recording_active(void) {
    return recording_is_active;
}

// A forked child gets its own file when it first allocates. The caller holds the lock.
void recording_ensure_file(void);

// Marks a normal exit, and prints the report unless `tvmem run` will.
void recording_finish(void);

void recording_before_fork(void);
void recording_after_fork(bool child);

// One process's recording, from its settings to its last sample.
#pragma once

#include "base/options.h"

#include <stdatomic.h>

// Fixed once the recording is active.
extern struct options recording_options;

// Reads the environment and notes the directory. Prints and creates nothing: most processes that
// inherit the preload never load TVM.
void recording_prepare(void);

// TVM is here: makes the ledger. Repeated calls do nothing. Call inside the gate.
void recording_begin(void);

// Looks for a Python interpreter; recording_begin does too. Call inside the gate.
void recording_find_python(void);

extern atomic_bool recording_is_active;
static inline bool recording_active(void) {
    return recording_is_active;
}

// Is it active, and not just seen from the child of a vfork or a raw clone?
bool recording_is_this_process(void);

// Do the settings ask for an allocator that has an arena?
bool recording_uses_arenas(void);

// Addresses may mean other code from now on. Call without the lock.
void recording_note_load(void);

// If the ledger had no room, sees whether it has now. Call without the lock.
struct thread;
void recording_catch_up(struct thread *thread);

// A forked child gets its own file when it first allocates. The caller holds the lock.
void recording_ensure_file(void);

// Marks a normal exit, and prints the report unless `tvmem run` will.
void recording_finish(void);

void recording_before_fork(void);
void recording_after_fork(bool child);

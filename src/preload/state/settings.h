// What the user has asked for, and whether this process is being recorded.
#pragma once

#include "common/base/options.h"

// Reads the environment. Prints nothing: most processes that inherit the preload never load TVM.
void settings_read(void);

// Writes the settings into a new ledger, and warns of bad values. With `checker_owns_malloc`, TVM
// takes the place of every allocator that has an arena.
void settings_fix(bool checker_owns_malloc);

// They do not change after settings_fix.
const struct options *settings(void);

// Do they ask for an allocator that has an arena?
bool settings_use_arenas(void);

// The hooks record from the time that this is called.
void settings_activate(void);
bool settings_active(void);

// Is it active, and not just seen from the child of a vfork or a raw clone?
bool settings_active_here(void);

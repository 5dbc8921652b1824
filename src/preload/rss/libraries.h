// Notes where each library lies, since the loader maps it without calling mmap.
#pragma once

#include "common/os/image.h"

// Call both inside the gate: the first when the ledger is made, and the second for each later load.
void libraries_note_all(void);
void libraries_note(const struct image *image);

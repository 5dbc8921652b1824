// Gives the program's tags the numbers that site keys use. The table can exist before the ledger,
// since a program may open a tag before it loads TVM.
#pragma once

#include "common/base/base.h"

// The number of the tag with this name inside `parent`, which is 0 at the top level. Takes the lock
// only to add a new tag. Returns 0 if there is no room for it.
uint32_t tag_table_child(uint32_t parent, const char *name);

// Needs no lock.
uint32_t tag_table_parent(uint32_t tag);

// Writes the tags to the ledger, and from now on each new one too. Needs the lock. Call it again
// when a stalled ledger has room.
void tag_table_store(void);

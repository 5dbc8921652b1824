// Numbers the program's tags, as site keys have them. The table is there before the ledger is,
// since a program may open a tag before it loads TVM.
#pragma once

#include "common/base/base.h"

// The number of the tag with this name within `parent`, which is 0 for none. Takes the lock only
// for a new tag. Returns 0 if there is no room for that.
uint32_t tag_table_child(uint32_t parent, const char *name);

// Needs no lock.
uint32_t tag_table_parent(uint32_t tag);

// Needs the lock. Gives each tag a record in the ledger, from now on too. Call it again once a
// ledger that had stalled has room.
void tag_table_store(void);

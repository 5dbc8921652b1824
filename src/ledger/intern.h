// Stores each distinct text, module, stack and site once in the ledger. The caller holds the lock.
// Each function returns 0 when the record is new and there is no room for it.
#pragma once

#include "ledger/format.h"

// No record's reference. In a site's key it stands for a stack that had no room, where 0 would
// mean that there was none, and could match another site.
enum { INTERN_NO_ROOM = 1 };

// The record of this kind and `size` whose body starts with `key`. Appended if it is new.
ledger_ref intern_record(enum ledger_kind kind, const void *key, size_t key_size, size_t size);

// From now on no new record has room.
void intern_close(void);

// Cuts a text that is very long, or that holds a NUL.
ledger_ref intern_text(const char *text, size_t length);

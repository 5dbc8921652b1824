// The ledger's records of threads.
#pragma once

#include "ledger/format/format.h"

// A record for the calling thread, or 0 if there is no room.
ledger_ref thread_table_take(void);

// A record keeps the name of the first thread that had it.
void thread_table_name(ledger_ref thread, const char *name, size_t length);

// Call when the thread has ended. A later thread may reuse its record.
void thread_table_retire(ledger_ref thread);

// In a forked child: zeroes the kernel counts of the parent's threads. Their records are not
// reused.
void thread_table_restart(void);

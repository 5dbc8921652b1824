// Takes a *snapshot*: an account of what the RSS is made of now.
#pragma once

#include "common/os/os.h"
#include "ledger/format/rss.h"

enum snapshot_purpose { SNAPSHOT_FOR_RUN = 1, SNAPSHOT_FOR_PHASE = 2 };

// Needs the lock. Returns its number, or 0 if the kernel gives no list of mappings.
uint64_t snapshot_take(struct os_memory memory, struct ledger_place place, unsigned purposes,
                       bool may_open_files);

// A snapshot divides the heap by what malloc said last. This asks it anew, and corrects the
// snapshot if that is still the latest. Call without the lock, and not from a signal handler.
void snapshot_ask_malloc(uint64_t number);

// Needs the lock. Notes what is resident of TVM's memory as the process ends.
void snapshot_note_end(void);

// In a forked child, whose pages are no longer those that the parent had.
void snapshot_forget(void);

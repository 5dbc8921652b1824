// Takes a *snapshot*: an account of what the RSS is made of now. All of it needs the lock.
#pragma once

#include "ledger/format_rss.h"
#include "os/os.h"

// What the calling thread may do besides asking the kernel.
struct snapshot_means {
    bool files;  // open them
    bool malloc; // ask it for its figures
};

// Returns false if the kernel gives no list of mappings.
bool snapshot_take(struct os_memory memory, struct ledger_place place, struct snapshot_means means);

// Notes what is resident of TVM's memory as the process ends.
void snapshot_note_end(void);

// In a forked child, whose pages are no longer those that the parent had.
void snapshot_forget(void);

// How small tensors are counted without the lock, while the peak stays exact.
//
// A thread's *tab* lists the small tensors that it has made and not yet told the statistics of.
// Their sites count them at once, in the `quick_` counters. One that is freed while it is on the
// tab never reaches the block table. To *close* a tab is to file the others there.
//
// An open tab has a *lease*: bytes that it may hold. All leases fit in the room between what is in
// use and the peak, so no tensor on a tab can make a new one. Whoever needs that room closes all
// tabs first. So does whoever needs whole figures, or looks in vain for a block.
//
// In the same way a habit has a *quota* of blocks, which keeps its site from a new high in live
// blocks. So every step of a leak goes through the router.
#pragma once

#include "runtime/habits.h"

#include <stdatomic.h>

enum { TAB_BLOCKS = 64 };

// Starts zeroed.
struct tab {
    atomic_int state; // guards the rest, with the lock
    unsigned count;
    uint64_t bytes, lease;
    uint64_t stamp; // of all its blocks
    uint32_t thread;
    bool accumulates; // it had many blocks when it was last closed
    struct tab *next_open;
    uint64_t quotas[HABITS];
    uint64_t gone[HABITS]; // how many of each habit it has seen freed
    struct habits habits;  // the owner changes them only while the tab is closed
    void *pointers[TAB_BLOCKS];
    uint8_t kinds[TAB_BLOCKS]; // each pointer's habit
};

// These two are the owner's, and need no lock.

// False unless the tab is open and has room.
bool tab_put(struct tab *tab, const struct habit *habit, void *pointer);

// Returns the block's habit; NULL unless it was on the tab and could be taken off.
const struct habit *tab_take(struct tab *tab, const void *pointer);

// The rest need the lock, and may move the block table's entries.

// The owner makes room for a block of this habit, and opens the tab. False if that might make a
// new peak, or a rise at its site.
bool tab_extend(struct tab *tab, const struct habit *habit, uint32_t thread);

// The owner has freed a block that was in the block table, and may soon take another like it.
void tab_note_free(struct tab *tab, const struct ledger_site *site, uint64_t bytes);

void tab_close(struct tab *tab);
void tab_close_all(void);
bool tab_is_any_open(void);

// The bytes that closing has filed since the last call.
uint64_t tab_collect_filed(void);

// Call before so many more bytes are counted in the scope.
void tab_make_room(const struct scope *scope, uint64_t bytes);

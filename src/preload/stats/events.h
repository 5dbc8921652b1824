// The one way by which an allocation, a free or a kernel call reaches the statistics.
#pragma once

#include "common/base/device.h"
#include "common/os/os.h"
#include "ledger/format/format.h"

// These need the lock.

// A block is in use from now on. One that is `waiting` will come to event_name or event_no_name.
// Returns the `epoch` that event_name takes.
uint64_t event_alloc(struct ledger_site *site, const struct ledger_block *block, bool waiting);

// `at_exit`: Python is shutting down.
void event_free(struct ledger_site *site, uint64_t bytes, bool at_exit);

// The failure's `site`, and what tvmem has counted on its device, are filled in here.
void event_failure(struct ledger_site *site, const struct ledger_failure *failure);

// A request was refused, and then served once TVM's pool had freed `emptied` bytes.
void event_retry(uint32_t scope, uint64_t emptied);

// Counts a block by its shape, before event_alloc does by its site. Returns the shape's number,
// which is 0 if there is no room for it.
uint16_t event_shape_alloc(uint32_t scope, const struct ledger_block *block);
void event_shape_free(uint16_t shape);

// A waiting block has turned out to have another shape. Returns that one's number.
uint16_t event_reshape(uint16_t shape, uint32_t scope, const struct ledger_block *block,
                       uint64_t epoch);

// Counts a waiting block, which is still in use, as if it had been allocated at `to`.
void event_name(struct ledger_site *from, struct ledger_site *to, const struct ledger_block *block,
                uint64_t epoch);

// A waiting block stays at its site.
void event_no_name(struct ledger_site *site, const struct ledger_block *block);

// More or fewer bytes are held for the scope, in use or idle.
void event_hold(uint32_t scope, int64_t change);

// What is known of a CUDA device, which must have a scope. The card's `device` is filled in here.
void event_card(struct device device, struct ledger_card card);

// As event_hold, for one block that TVM has from a CUDA driver.
void event_hold_on_card(uint32_t scope, const void *pointer, int64_t change);

// Moves the work clock on by kernel calls that event_kernel has counted.
void event_kernels_done(uint64_t count);

// Lets the timeline see the levels as they are now. It takes a sample if one is due.
void event_tick(void);

// Takes a sample whether or not one is due, and returns what the kernel said for it.
struct os_memory event_sample(void);

// So much of one of the site's large blocks has been found resident at the end of its use.
void event_touched(struct ledger_site *site, uint64_t resident);

// At exit, so much of what the scope holds and does not use is resident.
void event_resident_idle(uint32_t scope, uint64_t bytes);

// What the peak counts for the site's small workspace has changed. preload/state/charge.h explains.
void event_charge(struct ledger_site *site, int64_t change);

// A small block has been added to its thread's charge, which may make a new peak.
// If it `takes_over` from freed blocks that the peak counts, the peak counts it in their place.
void event_small_charged(struct ledger_site *site, const struct ledger_block *block,
                         bool takes_over);

// A phase begins. The name must be UTF-8, and neither empty nor too long for ledger_phase. This
// one may come before there is a ledger.
void event_phase(const char *name);
void event_first_kernel(void);

// Begins the phases that `tvmem mark` has asked for. It must come before whatever follows the mark.
void event_marks(void);

// The rest need no lock, and write only what belongs to the calling thread.

// Counts a kernel call on the thread with this record, which may be 0.
void event_kernel(ledger_ref thread);

// Should someone take the lock and call the event of that name?
bool event_tick_due(void);
bool event_first_kernel_due(void);
bool event_marks_due(void);

// The event_small_* count small workspace.

// `shared`: the site is an overflow entry, which other threads write too.
static inline void event_add(uint64_t *counter, uint64_t change, bool shared) {
    if (UNLIKELY(shared))
        __atomic_fetch_add(counter, change, __ATOMIC_RELAXED);
    else
        *counter += change;
}

static inline void event_small_alloc(struct ledger_site *site, uint64_t bytes, bool shared) {
    event_add(&site->small_allocations, 1, shared);
    event_add(&site->small_live, bytes, shared);
}

static inline void event_small_free(struct ledger_site *site, uint64_t bytes, bool shared) {
    event_add(&site->small_frees, 1, shared);
    event_add(&site->small_live, -bytes, shared);
}

// Takes back an event_small_alloc.
static inline void event_small_undo(struct ledger_site *site, uint64_t bytes, bool shared) {
    event_add(&site->small_allocations, -(uint64_t)1, shared);
    event_add(&site->small_live, -bytes, shared);
}

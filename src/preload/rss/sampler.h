// Decides when to look at the RSS, and when a look calls for a snapshot.
//
// RSS falls only when something is released, so its peak comes just before a release. A *look* is
// due whenever a hundredth of the RSS is about to have been released since the last one. It takes a
// snapshot if the RSS has passed that of the last by 1.5%. The last snapshot is thus within 2.5% of
// the peak. At the same RSS it takes another if much of the free heap may have been filled since.
//
// Looks also come as memory is allocated, so that a process that is killed as it climbs has a
// recent snapshot. These take one only if the RSS has risen by 3%, or if time allows.
//
// The present phase has a last snapshot of its own, by the same rules.
#pragma once

#include "common/os/lock.h"
#include "preload/rss/snapshot.h"
#include "preload/state/blocks.h"

// From now on a look reads the RSS whenever a page has been faulted in, however far below the peak.
// Advice needs those readings to come at the same points in every run. Neither needs the lock.
void sampler_be_thorough(void);

// These need the lock, which sampler_drop_lock must then drop. Call them before the block enters or
// leaves the tables.

// `by_malloc`: the program has called malloc, or would have without tvmem. Any other caller may be
// a signal handler, which is often where exit frees things.
void sampler_before_alloc(uint64_t bytes, struct ledger_place place, bool by_malloc);
void sampler_before_release(uint64_t bytes);

// The last look in a phase, and the last of all.
void sampler_before_phase(void);
void sampler_at_end(void);

// The number of this thread's snapshot, while that waits for malloc's figures.
extern THREAD_LOCAL uint64_t sampler_unfinished;
void sampler_finish(void);

static inline void sampler_drop_lock(void) {
    lock_drop();
    if (UNLIKELY(sampler_unfinished))
        sampler_finish();
}

// In a forked child.
void sampler_restart(void);

// These take the lock.

// Pages can also become resident long after they were allocated. Call this now and then.
void sampler_check_in(void);

void sampler_before_purge(void);

// Tells the account of the RSS about TVM's blocks on the CPU. All of it needs the lock, and the
// first two need sampler_drop_lock afterwards.

// Call before a block comes into use, and before it goes out of use.
void tvm_blocks_before_use(struct device device, uint64_t bytes, const struct ledger_site_key *key);
void tvm_blocks_before_end(const struct block *block);

// Call before the block gets this backing.
void tvm_blocks_before_backing(const struct block *block, struct backing backing);

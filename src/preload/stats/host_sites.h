// Counts the memory that each place in the program takes from the host. All of it needs the lock.
// A site is known by its record. 0 stands for none, and counts nothing.
#pragma once

#include "ledger/format/phases.h"
#include "ledger/format/rss.h"

struct host_site_key {
    uint32_t kind;
    ledger_ref native_stack, python_stack;
    uint32_t overflow, tag;
    uint32_t reusable; // counts the reusable sites from 1; 0 for any other
};

// 0 if it is new, and either `may_add` is not set or there is no room.
ledger_ref host_sites_get(const struct host_site_key *key, bool may_add);

struct ledger_host_site *host_sites_at(ledger_ref site);

// A sampled block counts for more `bytes` than its `size`. `last_use` is the low half of ages_now
// when it was allocated.
void host_sites_alloc(ledger_ref site, uint64_t bytes, uint64_t size, uint32_t last_use);
void host_sites_free(ledger_ref site, uint64_t bytes, uint32_t last_use);

// A reading of the RSS and of its high-water mark, for the figures around each spell.
void host_sites_note_rss(uint64_t rss, uint64_t peak);

// Gives each site a share in the snapshot, with nothing resident yet.
void host_sites_begin_shares(uint64_t snapshot);
void host_sites_add_resident(ledger_ref site, uint64_t snapshot, uint64_t bytes);

// Lists the sites with the largest shares, and last the rest. `hosts` must be zeroed.
void host_sites_list_largest(uint64_t snapshot, struct ledger_phase_host hosts[LEDGER_PHASE_HOSTS]);

// In a forked child: what is live stays, and the history is dropped.
void host_sites_inherit(void);

// Host sites for places whose stacks the ledger has no room to keep for good. Each has two stack
// records of its own. Once it holds nothing and no snapshot needs it, it can pass to another place.
// All of it needs the lock.

// Finds the site of a place, or gives it one. `key` has INTERN_NO_ROOM for a stack that is not
// stored, and `digest` stands for those stacks. On success the key names the site and its stacks.
// If the claim is new, the caller must write the stacks that were not stored.
enum reusable_claim { REUSABLE_NO_ROOM, REUSABLE_KNOWN, REUSABLE_NEW };
enum reusable_claim reusable_sites_claim(struct host_site_key *key, uint64_t digest,
                                         unsigned frames);

// Ends a claim, and returns the site. Count its block before dropping the lock.
ledger_ref reusable_sites_take(const struct host_site_key *key);

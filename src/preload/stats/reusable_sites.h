// Host sites for places whose stacks the ledger has no room to keep for good. Each has two stack
// records of its own. Once it holds nothing and no snapshot needs it, it can pass to another place.
// All of it needs the lock.
#pragma once

#include "preload/stats/host_sites.h"

// Finds the site of a place, or gives it one. `key` has INTERN_NO_ROOM for a stack that is not
// stored, and `digest` stands for those stacks. On success the key names the site and its stacks.
// If the claim is new, the caller must write the stacks that were not stored.
enum reusable_claim { REUSABLE_NO_ROOM, REUSABLE_KNOWN, REUSABLE_NEW };
enum reusable_claim reusable_sites_claim(struct host_site_key *key, uint64_t digest,
                                         unsigned frames);

// Ends a claim, and returns the site. Count its block before dropping the lock.
ledger_ref reusable_sites_take(const struct host_site_key *key);

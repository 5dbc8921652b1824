// Finds the host site for what the calling thread is doing, within the host's share of the ledger.
#pragma once

#include "preload/stats/host_sites.h"
#include "preload/unwind/walk.h"

// Takes the stacks; a NULL `origin` leaves out the native one. Call without the lock.
struct host_site_key host_place_key(enum ledger_host_kind kind, const struct walk_origin *origin);

// Needs the lock. Without room, the kind's overflow site stands in, and failing that 0.
ledger_ref host_place_site(const struct host_site_key *key);

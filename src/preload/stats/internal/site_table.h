// Finds a site's entry in the ledger by its key, and adds new ones for as long as there is room.
#pragma once

#include "ledger/format/format.h"

// The counters of a site, with its exact share of its device's peak.
//
// Copying every site's bytes at each new peak would be slow. Instead a new peak only advances the
// device's *epoch*. A site that is about to change and sees a new epoch has not changed since that
// peak, so its present bytes are its share: it saves them then. The reader does the same for the
// sites that never changed again. The peak of the present visit to a phase has an epoch of its own.

// These are the work behind the events of the same names in preload/stats/events.h.
uint64_t account_alloc(struct ledger_site *site, const struct ledger_block *block, bool waiting);
void account_free(struct ledger_site *site, uint64_t bytes, bool at_exit);
void account_move(struct ledger_site *from, struct ledger_site *to,
                  const struct ledger_block *block, uint64_t epoch);
void account_charge(struct ledger_site *site, int64_t change);

// Keeps `block` as `largest` if it is larger, or as large and better described.
void account_keep_largest(struct ledger_block *largest, const struct ledger_block *block);

// In a forked child: what is live becomes inherited, and the site's history is dropped.
void account_inherit(struct ledger_site *site);

void site_table_start(unsigned max_sites);

// Makes the overflow entry of the scope that was added last.
void site_table_add_scope(uint32_t scope);

// Never NULL: without room or a thread, the scope's overflow entry stands in.
struct ledger_site *site_table_get(const struct ledger_site_key *key);

// Overflow entries included.
typedef void site_table_visitor(struct ledger_site *site);
void site_table_each(site_table_visitor *visit);

// If the ledger has stalled, says once what that means for new sites.
void site_table_warn_of_stall(void);

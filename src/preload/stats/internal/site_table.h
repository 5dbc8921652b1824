// The ledger's sites: finds them by key, adds new ones while there is room, and keeps their
// counters, including each one's exact share of its device's peak.
#pragma once

#include "ledger/format/format.h"

void site_table_start(unsigned max_sites);

// Makes the overflow entry of the scope that was added last.
void site_table_add_scope(uint32_t scope);

// Never NULL: with no room, or no thread record, it returns the scope's overflow entry.
struct ledger_site *site_table_get(const struct ledger_site_key *key);

// Visits every site, overflow entries included.
typedef void site_table_visitor(struct ledger_site *site);
void site_table_each(site_table_visitor *visit);

// If the ledger has stalled, says once what that means for new sites.
void site_table_warn_of_stall(void);

// These implement event_alloc, event_free, event_name and event_charge of preload/stats/events.h.
uint64_t site_table_count_alloc(struct ledger_site *site, const struct ledger_block *block,
                                bool waiting);
void site_table_count_free(struct ledger_site *site, uint64_t bytes, bool at_exit);
void site_table_move(struct ledger_site *from, struct ledger_site *to,
                     const struct ledger_block *block, uint64_t epoch);
void site_table_charge(struct ledger_site *site, int64_t change);

// Copies `block` to `largest` if it is larger, or as large while `largest` has no dtype.
void site_table_keep_largest(struct ledger_block *largest, const struct ledger_block *block);

// In a forked child: what is live becomes inherited, and the site's history is dropped.
void site_table_inherit(struct ledger_site *site);

// Finds a site's entry in the ledger by its key, and adds new ones for as long as there is room.
#pragma once

#include "ledger/format/format.h"

void site_table_start(unsigned most_sites);

// Makes the overflow entry of the scope that was added last.
void site_table_add_scope(uint32_t scope);

// Never NULL: without room or a thread, the scope's overflow entry stands in.
struct ledger_site *site_table_get(const struct ledger_site_key *key);

// Overflow entries included.
typedef void site_table_visitor(struct ledger_site *site);
void site_table_each(site_table_visitor *visit);

// If the ledger has stalled, says once what that means for new sites.
void site_table_warn_of_stall(void);

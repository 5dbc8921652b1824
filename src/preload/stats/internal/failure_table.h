// Counts a site's failures, and keeps a record of its largest.
#pragma once

#include "ledger/format/format.h"

void failure_table_add(struct ledger_site *site, struct ledger_failure failure);

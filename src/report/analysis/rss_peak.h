// Divides the peak RSS into parts, from the ledger's last snapshot.
#pragma once

#include "report/analysis/host_sites.h"

// The report's totals must be there. Raises the `at_peak` of entries that grew after the snapshot.
void rss_peak_add(const struct ledger_contents *ledger, struct host_entries *hosts,
                  struct stacks *stacks, struct report *report);

// Divides the peak RSS into parts, from the ledger's last snapshot.
#pragma once

#include "report/analysis/host_sites.h"

// `peak` starts zeroed, and gets texts of the report's. Raises the `at_peak` of entries that grew
// after the snapshot.
void rss_peak_describe(struct report_rss_peak *peak, const struct ledger_contents *ledger,
                       struct host_entries *hosts, struct stacks *stacks, struct report *report);

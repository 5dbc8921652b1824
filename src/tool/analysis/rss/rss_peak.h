// Divides the peak RSS into parts, from the ledger's last snapshot.
#pragma once

#include "tool/analysis/process/host_sites.h"
#include "tool/analysis/process/sites.h"

// Accounts for RSS that a process gained after its last snapshot, as when it was killed while it
// filled a block. This is inferred from what it had allocated, not measured.

// `peak` starts zeroed, and gets texts of the report's. Raises the `at_peak` of entries that grew
// after the snapshot.
void rss_peak_describe(struct report_rss_peak *peak, const struct ledger_contents *ledger,
                       struct host_entries *hosts, struct stacks *stacks, struct report *report);

// After that, for the whole process: raises `unwritten_bytes` by what its sites show.
void rss_peak_add_unwritten(struct report *report, const struct ledger_contents *ledger,
                            const struct joined_sites *sites);

// Adds a part for the run's shared memory beyond that in the parts, up to the run's own peak.
void rss_peak_add_unmapped(struct report *report, uint64_t shared, uint64_t run_peak);

// How many of these the kernel maps depends on how its page cache holds the files.
uint64_t rss_peak_library_bytes(const struct report_rss_peak *peak);

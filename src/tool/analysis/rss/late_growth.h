// Accounts for RSS that a process gained after its last snapshot, as when it was killed while it
// filled a block. This is inferred from what it had allocated, not measured.
#pragma once

#include "tool/analysis/process/host_sites.h"

// Shares out up to `bytes`: adds to the entries' `at_peak`, and to `tvm` by role. Returns how much.
uint64_t late_growth_share_out(const struct ledger_contents *ledger, uint64_t bytes,
                               struct host_entries *hosts, uint64_t tvm[ROLE_COUNT]);

// How much more the process had allocated at its end than at its last snapshot.
uint64_t late_growth_allocated(const struct ledger_contents *ledger,
                               const struct host_entries *hosts);

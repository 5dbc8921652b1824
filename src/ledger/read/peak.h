// Finishes the attribution of the peak, which the writer does only for sites that change.
#pragma once

#include "ledger/read/contents.h"

// The site's share of its device's peak.
uint64_t peak_share(const struct ledger_contents *ledger, const struct ledger_site *site);

// Do the sites add up to their devices' counters? They may not if read in the middle of a change.
bool peak_adds_up(const struct ledger_contents *ledger);

// The CPU's bytes in use above its peak. Small workspace is counted a moment before the peak is.
uint64_t peak_overshoot(const struct ledger_contents *ledger);

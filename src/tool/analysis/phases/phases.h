// Describes each phase of a ledger, and each site's part in it.
#pragma once

#include "tool/analysis/findings/finder.h"
#include "tool/analysis/process/host_sites.h"

// The findings that belong to a phase.

// `whole` has the ledger, sites and stacks. Its report has its peak RSS and findings by now.
void phases_add(const struct finder *whole, const struct host_entries *hosts);

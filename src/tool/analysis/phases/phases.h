// Describes each phase of a ledger, and each site's part in it.
#pragma once

#include "tool/analysis/findings/finder.h"
#include "tool/analysis/process/host_sites.h"

// `whole` is the finder for the whole process. Its report must already have its peak RSS and
// findings.
void phases_add(const struct finder *whole, const struct host_entries *hosts);

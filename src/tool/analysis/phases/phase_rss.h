// A phase's peak RSS: how high it was, how sure that is, and what it was made of.
#pragma once

#include "tool/analysis/findings/finder.h"
#include "tool/analysis/phases/phase_totals.h"
#include "tool/analysis/process/host_sites.h"

// `whole` and `hosts` are as for phases_add.
void phase_rss_add(struct report_phase *phase, const struct finder *whole,
                   const struct host_entries *hosts, const struct phase_totals *totals);

// A phase's peak RSS: how high it was, how sure that is, and what it was made of.
#pragma once

#include "report/analysis/host_sites.h"
#include "report/analysis/judge.h"
#include "report/analysis/phases/tally.h"

// `whole` and `hosts` are as for phases_add.
void phase_rss_add(struct report_phase *phase, const struct judge *whole,
                   const struct host_entries *hosts, const struct phase_tally *tally);

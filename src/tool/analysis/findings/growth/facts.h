// Puts a trail into a finding's figures and words.
#pragma once

#include "tool/analysis/findings/growth/trail.h"
#include "tool/model/report.h"

struct report_growth facts_of(const struct ledger_contents *ledger, const struct trail *trail);

// Such as "1.0 MiB a call from call 1 (2.31 s) to 200 of 280".
char *facts_rate(const struct ledger_contents *ledger, const struct report_growth *growth);

// Makes one list of frames from a site's native and Python stacks.
#pragma once

#include "tool/symbols/symbols.h"

struct stacks;

// The frames go into `report`, and so does a warning for each module that cannot be read.
struct stacks *stacks_open(const struct ledger_contents *ledger, struct symbols *symbols,
                           struct report *report);
void stacks_close(struct stacks *stacks);

// The list lasts until the next call, and its frames as long as the report. Frames that read the
// same are the same object.
const struct report_frames *stacks_frames(struct stacks *stacks, const struct ledger_site_key *key);

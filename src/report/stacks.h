// Makes one list of frames from a site's native and Python stacks.
#pragma once

#include "report/symbols.h"

struct stacks {
    const struct ledger_contents *ledger;
    struct symbols *symbols;
    json_t *warnings; // gets a line for each module that cannot be read
    json_t *resolved, *distinct, *warned;
};

struct stacks stacks_open(const struct ledger_contents *ledger, struct symbols *symbols,
                          json_t *warnings);
void stacks_close(struct stacks *stacks);

// A new array, innermost first. Frames that read the same are the same object.
json_t *stacks_frames(struct stacks *stacks, const struct ledger_site_key *key);

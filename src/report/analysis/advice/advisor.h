// What the rules for advice share.
#pragma once

#include "report/analysis/host_sites.h"
#include "report/analysis/sites.h"

struct advisor {
    const struct ledger_contents *ledger;
    const struct joined_sites *sites; // in the order of the report's
    const struct host_entries *hosts;
    struct stacks *stacks;
    struct report *report;
};

// Is a saving large enough to mention?
bool advisor_is_worth(const struct advisor *advisor, uint64_t bytes);

void advisor_give(const struct advisor *advisor, const char *kind, uint64_t saves_bytes,
                  struct host_place place, const char *message);

struct host_place advisor_place_of(const struct advisor *advisor, const struct host_entry *entry);

// The highest RSS in the stretches of the timeline that lie wholly before a time, or wholly after
// it. A change can take the peak no lower than what it leaves alone.
uint64_t advisor_rss_before(const struct advisor *advisor, uint64_t time);
uint64_t advisor_rss_after(const struct advisor *advisor, uint64_t time);

// The lowest that was sampled; the peak if nothing was.
uint64_t advisor_least_rss_after(const struct advisor *advisor, uint64_t time);

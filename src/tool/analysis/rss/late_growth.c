// Blocks that came after the snapshot are the likeliest to have been filled, and then those that
// were not yet wholly resident. Within either group each gets the same fraction.
#include "tool/analysis/rss/late_growth.h"

// A place that could have more resident than the snapshot says.
struct claim {
    uint64_t *at_peak;
    uint64_t newer, untouched;
};

struct claims {
    LIST_OF(struct claim);
};

static uint64_t tvm_in_use_now(const struct ledger_contents *ledger, enum ledger_role role) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < ledger->scope_count; i++)
        if (ledger->scopes[i].device == 0 && ledger->scopes[i].role == role)
            bytes += ledger->scopes[i].level.counted;
    return bytes;
}

static struct claim claim_of(uint64_t *at_peak, uint64_t live_then, uint64_t live_now) {
    return (struct claim){.at_peak = at_peak,
                          .newer = excess(live_now, live_then),
                          .untouched = excess(min_u64(live_then, live_now), *at_peak)};
}

static uint64_t grant(const struct claims *claims, uint64_t bytes, bool newer) {
    double asked = 0;
    for (size_t i = 0; i < claims->count; i++)
        asked += (double)(newer ? claims->items[i].newer : claims->items[i].untouched);
    double fraction = asked > (double)bytes ? (double)bytes / asked : 1;
    uint64_t granted = 0;
    for (size_t i = 0; i < claims->count; i++) {
        const struct claim *claim = &claims->items[i];
        uint64_t own = min_u64(newer ? claim->newer : claim->untouched, INT64_MAX);
        uint64_t share = min_u64((uint64_t)((double)own * fraction), bytes - granted);
        *claim->at_peak += share;
        granted += share;
    }
    return granted;
}

uint64_t late_growth_share_out(const struct ledger_contents *ledger, uint64_t bytes,
                               struct host_entries *hosts, uint64_t tvm[ROLE_COUNT]) {
    OWNED_REGION region = {0};
    struct claims claims = {0};
    for (enum ledger_role role = 0; role < ROLE_COUNT; role++)
        *LIST_ADD(&region, &claims) =
            claim_of(&tvm[role], ledger->snapshot->tvm_in_use[role], tvm_in_use_now(ledger, role));
    for (size_t i = 0; i < hosts->count; i++) {
        struct host_entry *entry = &hosts->items[i];
        struct claim claim = claim_of(&entry->at_peak, entry->share.live, entry->stored->live);
        if (entry->stored->kind == HOST_LIBRARY) // most of a library is never read
            claim = (struct claim){.at_peak = claim.at_peak, .untouched = claim.newer};
        *LIST_ADD(&region, &claims) = claim;
    }
    uint64_t granted = grant(&claims, bytes, true);
    return granted + grant(&claims, bytes - granted, false);
}

uint64_t late_growth_allocated(const struct ledger_contents *ledger,
                               const struct host_entries *hosts) {
    uint64_t then = 0;
    uint64_t now = 0;
    for (enum ledger_role role = 0; role < ROLE_COUNT; role++) {
        then += ledger->snapshot->tvm_in_use[role];
        now += tvm_in_use_now(ledger, role);
    }
    for (size_t i = 0; i < hosts->count; i++) {
        then += hosts->items[i].share.live;
        now += hosts->items[i].stored->live;
    }
    return excess(now, then);
}

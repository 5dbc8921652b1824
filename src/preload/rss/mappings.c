// Any part of a mapping can be unmapped, so a site is counted in bytes and not in whole mappings.
#include "preload/rss/mappings.h"

#include "common/os/lock.h"
#include "common/os/os.h"
#include "preload/stats/ages.h"
#include "preload/stats/host_sites.h"

static struct ranges mappings;

static void count_removed(struct range piece) {
    host_sites_free((ledger_ref)piece.value, piece.end - piece.start,
                    (uint32_t)(piece.value >> 32));
}

void mappings_remove(uintptr_t start, uint64_t size) {
    ASSERT_LOCKED();
    ranges_remove(&mappings, start, os_round_up_to_page(start + size), count_removed);
}

void mappings_add(uintptr_t start, uint64_t size, ledger_ref site) {
    uint32_t last_use = site ? (uint32_t)ages_now() : 0;
    struct range range = {start, os_round_up_to_page(start + size),
                          (uint64_t)last_use << 32 | site};
    mappings_remove(start, size);
    if (ranges_add(&mappings, range))
        host_sites_alloc(site, range.end - range.start, range.end - range.start, last_use);
}

const struct ranges *mappings_all(void) {
    ASSERT_LOCKED();
    return &mappings;
}

bool mappings_is_anonymous(const struct range *range) {
    return range->value && host_sites_at((ledger_ref)range->value)->kind == HOST_MAPPING;
}

bool mappings_is_library(const struct range *range) {
    return !range->value || host_sites_at((ledger_ref)range->value)->kind == HOST_LIBRARY;
}

// A site gets a record only for the phases in which it had a part.
#include "preload/stats/internal/phase_sums.h"

#include "common/base/fields.h"
#include "common/base/hash.h"
#include "ledger/format/site_key.h"
#include "ledger/format/visit.h"
#include "ledger/write/index.h"
#include "ledger/write/writer.h"
#include "preload/stats/internal/levels.h"
#include "preload/stats/internal/site_table.h"

#include <string.h>

// The records of one kind. Each item begins with its key.
struct sums {
    enum ledger_kind kind;
    size_t item_size;
    struct ledger_index index;
};

static struct sums of_sites = {RECORD_PHASE_SITE, sizeof(struct ledger_phase_site), {0}};
static struct sums of_levels = {RECORD_PHASE_LEVEL, sizeof(struct ledger_phase_level), {0}};

// Of the visit that is ending.
static struct {
    uint32_t phase;
    bool is_whole;
} ending;

static bool has_key(ledger_ref ref, const void *key) {
    return fields_equal(ledger_items(ref), key, sizeof(struct ledger_phase_key));
}

// NULL if it has none.
static void *find(const struct sums *sums, struct ledger_phase_key key) {
    ledger_ref ref = index_find(&sums->index, hash_bytes(0, &key, sizeof key), has_key, &key);
    return ref ? ledger_items(ref) : NULL;
}

// NULL if there is no room.
static void *find_or_add(struct sums *sums, struct ledger_phase_key key) {
    void *sum = find(sums, key);
    if (sum)
        return sum;
    union {
        struct ledger_phase_key key;
        struct ledger_phase_site site;
        struct ledger_phase_level level;
    } item;
    memset(&item, 0, sizeof item);
    item.key = key;
    ledger_ref ref =
        index_make_room(&sums->index) ? ledger_append(sums->kind, &item, sums->item_size, 1) : 0;
    if (!ref) {
        ending.is_whole = false;
        return NULL;
    }
    index_add(&sums->index, hash_bytes(0, &key, sizeof key), ref);
    return ledger_items(ref);
}

static struct ledger_phase_key key_of_device(uint32_t device) {
    return (struct ledger_phase_key){.phase = ending.phase, .index = device, .is_device = true};
}

static void end_visit_of_site(struct ledger_site *site) {
    const struct ledger_device *device = levels_device_of(site->key.scope);
    struct ledger_phase_key key = {.phase = ending.phase,
                                   .index = site->key.scope,
                                   .site =
                                       site_key_is_overflow(&site->key) ? 0 : ledger_ref_of(site)};
    struct ledger_phase_site *sum =
        visit_involves(site, device) ? find_or_add(&of_sites, key) : find(&of_sites, key);
    if (sum) {
        const struct ledger_phase_level *earlier =
            find(&of_levels, key_of_device(levels_device_index(site->key.scope)));
        visit_add_site(sum, site, device, earlier ? earlier->peak : 0);
    }
    site->visit = visit_begin_site(site);
}

static void add_level(struct ledger_phase_key key, const struct ledger_level *level,
                      const struct ledger_level_visit *visit) {
    struct ledger_phase_level *sum = find_or_add(&of_levels, key);
    if (sum)
        visit_add_level(sum, level, visit);
}

// The sites go first, since they ask what the phase's peaks were before this visit.
bool phase_sums_end_visit(uint32_t phase, uint64_t time) {
    ending.phase = phase;
    ending.is_whole = true;
    site_table_each(end_visit_of_site);
    for (uint32_t i = 0; i < levels_scope_count(); i++)
        add_level((struct ledger_phase_key){.phase = phase, .index = i}, &levels_scope(i)->level,
                  &levels_scope(i)->visit);
    for (uint32_t i = 0; i < levels_device_count(); i++)
        add_level(key_of_device(i), &levels_device(i)->level, &levels_device(i)->visit);
    levels_begin_visit(time);
    return ending.is_whole;
}

static void empty(ledger_ref ref, void *sums) {
    size_t key_size = sizeof(struct ledger_phase_key);
    memset((char *)ledger_items(ref) + key_size, 0,
           ((const struct sums *)sums)->item_size - key_size);
}

void phase_sums_restart(void) {
    index_each(&of_sites.index, empty, &of_sites);
    index_each(&of_levels.index, empty, &of_levels);
    levels_begin_visit(0);
}

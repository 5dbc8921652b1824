// Sites give way in the order of a clock, which passes over those that were used since its last
// round. More are added only when it finds none.
#include "preload/stats/reusable_sites.h"

#include "common/base/hash.h"
#include "common/os/lock.h"
#include "common/os/os.h"
#include "ledger/write/intern.h"
#include "ledger/write/writer.h"
#include "preload/stats/ages.h"
#include "preload/stats/internal/phase_table.h"
#include "preload/stats/snapshots.h"

// With fewer than FEWEST, a loop's places would keep taking each other's sites.
enum { FEWEST = 64, MOST = 4096, MOST_STEPS = 2 * FEWEST };

struct slot {
    uint64_t place; // a hash
    ledger_ref site, native_stack, python_stack;
    uint16_t claims;
    bool was_used;
};

static struct slot *slots;
static size_t count, capacity, hand;

static bool has_share(const struct ledger_host_share *share) {
    return share->resident || share->live;
}

static bool is_at(const struct slot *slot, struct ledger_place place) {
    return place.native_stack == slot->native_stack || place.python_stack == slot->python_stack;
}

// `snapshot` may be NULL.
static bool is_named_by(const struct slot *slot, const struct ledger_snapshot *snapshot) {
    for (size_t i = 0; snapshot && i < LEDGER_FILES; i++)
        if (snapshot->files[i].site == slot->site)
            return true;
    return snapshot && (is_at(slot, snapshot->place) || is_at(slot, snapshot->latest_place));
}

static bool is_in_phase(const struct slot *slot, const struct ledger_phase *phase) {
    const struct ledger_phase_host *hosts =
        ledger_checked_items(phase->hosts, LEDGER_PHASE_HOSTS * sizeof *hosts);
    for (size_t i = 0; hosts && i < LEDGER_PHASE_HOSTS; i++)
        if (hosts[i].site == slot->site)
            return true;
    return is_named_by(slot, ledger_checked_items(phase->snapshot, sizeof(struct ledger_snapshot)));
}

static bool is_in_a_snapshot(const struct slot *slot) {
    for (uint32_t i = 0; i < phase_table_count(); i++)
        if (is_in_phase(slot, phase_table_at(i)))
            return true;
    return is_named_by(slot, snapshots_latest());
}

// What was freed after the last call may yet turn out to have been a leak.
static bool can_give_way(const struct slot *slot) {
    const struct ledger_host_site *site = host_sites_at(slot->site);
    bool has_late = site->ages.late.blocks && site->ages.late_call == ages_now();
    return !slot->claims && !site->live && !has_late && !has_share(&site->shares[0]) &&
           !has_share(&site->shares[1]) && !is_in_a_snapshot(slot);
}

static struct slot *find_unused(void) {
    for (size_t steps = 0; count >= FEWEST && steps < MOST_STEPS; steps++) {
        struct slot *slot = &slots[hand++ % count];
        if (!slot->was_used && can_give_way(slot))
            return slot;
        slot->was_used = false;
    }
    return NULL;
}

static struct slot *add(unsigned frames) {
    if (count == MOST || !ledger_is_half_empty() ||
        (count == capacity && !os_grow_array((void **)&slots, &capacity, sizeof *slots)))
        return NULL;
    struct slot slot = {
        .native_stack = ledger_append_zeroed(RECORD_STACK, sizeof(struct ledger_frame), frames),
        .python_stack = ledger_append_zeroed(RECORD_STACK, sizeof(struct ledger_frame), frames),
        .site = host_sites_add_blank()};
    if (!slot.native_stack || !slot.python_stack || !slot.site)
        return NULL;
    slots[count] = slot;
    return &slots[count++];
}

static struct slot *find(uint64_t place) {
    for (size_t i = 0; i < count; i++)
        if (slots[i].place == place)
            return &slots[i];
    return NULL;
}

enum reusable_claim reusable_sites_claim(struct host_site_key *key, uint64_t digest,
                                         unsigned frames) {
    ASSERT_LOCKED();
    uint64_t place = hash_bytes(digest, key, sizeof *key);
    struct slot *known = find(place);
    struct slot *slot = known ? known : find_unused();
    if (!slot && !(slot = add(frames)))
        return REUSABLE_NO_ROOM;
    slot->place = place;
    slot->claims++;
    slot->was_used = true;
    if (key->native_stack == INTERN_NO_ROOM)
        key->native_stack = slot->native_stack;
    if (key->python_stack == INTERN_NO_ROOM)
        key->python_stack = slot->python_stack;
    key->reusable = (uint32_t)(slot - slots) + 1;
    if (known)
        return REUSABLE_KNOWN;
    host_sites_reuse(slot->site, key);
    return REUSABLE_NEW;
}

ledger_ref reusable_sites_take(const struct host_site_key *key) {
    ASSERT_LOCKED();
    struct slot *slot = &slots[key->reusable - 1];
    slot->claims--;
    return slot->site;
}

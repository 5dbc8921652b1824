// The accounting. All of its state is in the ledger.
#include "stats/account.h"

#include "base/device.h"
#include "base/log.h"
#include "ledger/intern.h"
#include "ledger/writer.h"
#include "stats/timeline.h"

#include <stdatomic.h>
#include <stdio.h>

static unsigned site_limit;

void account_start(unsigned most_sites) {
    site_limit = most_sites;
    ledger->devices[0].type = DEVICE_CPU;
    ledger->device_count = 1;
    timeline_start();
}

// Its index, which is the next free one if it is new.
static uint32_t find_device(int32_t type, int32_t id) {
    uint32_t device = 0;
    while (type != DEVICE_CPU && device < ledger->device_count &&
           (ledger->devices[device].type != type || ledger->devices[device].id != id))
        device++;
    return device;
}

bool account_has_room(int32_t type, int32_t id) {
    return ledger->scope_count < LEDGER_SCOPES && find_device(type, id) < LEDGER_DEVICES;
}

int account_add_scope(int32_t type, int32_t id, enum ledger_role role, const char *mem_scope) {
    if (!account_has_room(type, id))
        return -1;
    uint32_t device = find_device(type, id);
    if (device == ledger->device_count) {
        ledger->devices[device] = (struct ledger_device){.type = type, .id = id};
        __atomic_store_n(&ledger->device_count, device + 1, __ATOMIC_RELEASE);
    }
    uint32_t index = ledger->scope_count;
    struct ledger_scope *scope = &ledger->scopes[index];
    *scope = (struct ledger_scope){.device_type = type,
                                   .device_id = id,
                                   .device = device,
                                   .role = role,
                                   .overflow.key.scope = index};
    snprintf(scope->mem_scope, sizeof scope->mem_scope, "%s", mem_scope);
    __atomic_store_n(&ledger->scope_count, index + 1, __ATOMIC_RELEASE);
    return (int)index;
}

NOINLINE struct ledger_site *account_site(const struct ledger_site_key *key) {
    static bool told;
    uint32_t used = ledger->used;
    bool whole =
        key->thread && key->native_stack != INTERN_NO_ROOM && key->python_stack != INTERN_NO_ROOM;
    ledger_ref ref =
        whole ? intern_record(RECORD_SITE, key, sizeof *key, sizeof(struct ledger_site)) : 0;
    ledger->site_count += ref == used;
    bool full = ledger->site_count >= site_limit;
    if (full)
        intern_close(); // texts and stacks serve only to describe new sites
    if (LIKELY(ref))
        return ledger_body(ledger, ref);
    if (full && !told)
        log_note("the site table is full at %u entries; later sites are folded into one entry per "
                 "scope (raise TVMEM_SITES to see them)",
                 site_limit);
    told |= full;
    return &ledger->scopes[key->scope].overflow;
}

void account_open(uint32_t scope, uint64_t bytes) {
    ledger->in_flight_scope = scope;
    ledger->in_flight_bytes = bytes;
    atomic_signal_fence(memory_order_seq_cst);
    ledger->in_flight = 1;
    atomic_signal_fence(memory_order_seq_cst);
}

void account_close(void) {
    atomic_signal_fence(memory_order_seq_cst);
    ledger->in_flight = 0;
}

static struct ledger_scope *scope_of(const struct ledger_site *site) {
    return &ledger->scopes[site->key.scope];
}

static struct ledger_device *device_of(const struct ledger_site *site) {
    return &ledger->devices[scope_of(site)->device];
}

// Call before the site's live or charged bytes change.
static void settle(struct ledger_site *site) {
    uint64_t epoch = device_of(site)->epoch;
    if (site->epoch != epoch) {
        site->at_peak = site->live + site->charged;
        site->epoch = epoch;
    }
}

static void count(struct ledger_site *site, uint64_t *counter, uint64_t change) {
    settle(site);
    *counter += change;
    scope_of(site)->level.counted += change;
    device_of(site)->level.counted += change;
}

void account_check_peak(const struct ledger_site *site) {
    struct ledger_level *scope = &scope_of(site)->level;
    struct ledger_device *device = device_of(site);
    scope->peak = max_u64(scope->peak, scope->counted);
    if (device->level.counted > device->level.peak) {
        device->level.peak = device->level.counted;
        device->held_at_peak = device->level.held;
        device->peak_time = timeline_now();
        device->epoch++;
    }
}

static void note_rise(struct ledger_site *site) {
    if (site->allocations <= site->frees + site->rises)
        return;
    site->last_rise_work = ledger->allocations + ledger->kernels;
    if (!site->rises++)
        site->first_rise_work = site->last_rise_work;
    else if (site->last_rise_kernels != ledger->kernels)
        site->rounds++;
    site->last_rise_kernels = ledger->kernels;
}

void account_keep_largest(struct ledger_block *largest, const struct ledger_block *block) {
    if (block->bytes > largest->bytes || (block->bytes == largest->bytes && !largest->dtype.bits))
        *largest = *block;
}

uint64_t account_alloc(struct ledger_site *site, const struct ledger_block *block, bool waiting) {
    uint64_t token = device_of(site)->epoch;
    ledger->allocations++;
    site->allocations++;
    site->total_bytes += block->bytes;
    account_keep_largest(waiting ? &site->largest_waiting : &site->largest, block);
    count(site, &site->live, block->bytes);
    account_check_peak(site);
    note_rise(site);
    return token;
}

void account_free(struct ledger_site *site, uint64_t bytes, bool at_exit) {
    site->frees++;
    count(site, &site->live, -bytes);
    if (at_exit) {
        site->blocks_freed_at_exit++;
        site->bytes_freed_at_exit += bytes;
    }
}

void account_fail(struct ledger_site *site, uint64_t bytes) {
    site->failures++;
    site->failed_bytes = max_u64(site->failed_bytes, bytes);
}

void account_move(struct ledger_site *from, struct ledger_site *to,
                  const struct ledger_block *block, uint64_t token) {
    count(from, &from->live, -block->bytes);
    count(to, &to->live, block->bytes);
    if (token != device_of(to)->epoch) { // the block was live at the latest peak
        from->at_peak -= block->bytes;
        to->at_peak += block->bytes;
    }
    from->allocations--;
    to->allocations++;
    from->total_bytes -= block->bytes;
    to->total_bytes += block->bytes;
    account_keep_largest(&to->largest, block);
    note_rise(to);
}

void account_charge(struct ledger_site *site, int64_t change) {
    count(site, &site->charged, (uint64_t)change);
}

static void hold(struct ledger_level *level, int64_t change) {
    level->held += (uint64_t)change;
    level->peak_held = max_u64(level->peak_held, level->held);
}

void account_hold(uint32_t scope, int64_t change) {
    hold(&ledger->scopes[scope].level, change);
    hold(&ledger->devices[ledger->scopes[scope].device].level, change);
}

bool account_holds_twice_its_peak(uint32_t scope) {
    const struct ledger_level *level = &ledger->scopes[scope].level;
    return level->held > 2 * level->peak + MIB; // a pool rounds small blocks up to pages
}

static void inherit_site(struct ledger_site *site, bool mark) {
    account_charge(site, (int64_t)(site->quick_live - site->charged));
    *site = (struct ledger_site){.key = site->key,
                                 .inherited = mark,
                                 .quick_live = site->quick_live,
                                 .live = site->live,
                                 .charged = site->charged,
                                 .largest = site->largest};
}

static void inherit_level(struct ledger_level *level) {
    level->peak = level->counted;
    level->peak_held = level->held;
}

void account_inherit(void) {
    LEDGER_EACH(ledger, ref, RECORD_SITE) {
        inherit_site(ledger_body(ledger, ref), true);
    }
    LEDGER_EACH(ledger, ref, RECORD_THREAD) {
        ((struct ledger_thread *)ledger_body(ledger, ref))->kernels = 0;
    }
    for (uint32_t i = 0; i < ledger->scope_count; i++) {
        inherit_site(&ledger->scopes[i].overflow, false);
        inherit_level(&ledger->scopes[i].level);
    }
    for (uint32_t i = 0; i < ledger->device_count; i++) {
        struct ledger_device *device = &ledger->devices[i];
        inherit_level(&device->level);
        device->epoch++;
        device->peak_time = 0;
        device->held_at_peak = device->level.held;
    }
    ledger->allocations = ledger->kernels = ledger->peak_rss = 0;
    timeline_start();
}

// A snapshot's serial number is written last, so that a reader never accepts a half-written one.
#include "preload/stats/snapshots.h"

#include "common/os/lock.h"
#include "ledger/write/writer.h"
#include "preload/stats/internal/levels.h"
#include "preload/stats/internal/phase_table.h"
#include "preload/stats/internal/totals.h"

#include <string.h>

static ledger_ref table;
static uint64_t last_serial;

// Figures of the whole run, which are copied into each new snapshot.
static uint64_t freed_at_exit, peak_without_idle[ROLE_COUNT];
static struct ledger_compiler compiler;

static struct ledger_snapshot *slot_of(uint64_t serial) {
    ASSERT_LOCKED();
    return (struct ledger_snapshot *)ledger_items(table) + serial % 2;
}

void snapshots_start(void) {
    table = ledger_append_table(RECORD_SNAPSHOT, sizeof(struct ledger_snapshot), 2);
    ledger_set_count(table, 2);
}

void snapshots_restart(void) {
    slot_of(0)->serial = slot_of(1)->serial = last_serial = 0;
    memset(peak_without_idle, 0, sizeof peak_without_idle);
}

struct ledger_moment snapshots_moment(void) {
    return (struct ledger_moment){
        .time = totals_time(), .kernels = totals_kernels(), .tensor_bytes = levels_tensor_bytes()};
}

uint64_t snapshots_next_serial(void) {
    return last_serial + 1;
}

static void begin_store(struct ledger_snapshot *slot, const struct ledger_snapshot *snapshot) {
    DEBUG_ASSERT(!snapshot->serial);
    slot->serial = 0;
    ledger_keep_order();
    *slot = *snapshot;
}

// `slot` may be NULL.
static void show_whole_run(struct ledger_snapshot *slot) {
    if (!slot)
        return;
    memcpy(slot->peak_without_idle, peak_without_idle, sizeof peak_without_idle);
    slot->compiler = compiler;
}

void snapshots_store(const struct ledger_snapshot *snapshot) {
    struct ledger_snapshot *slot = slot_of(++last_serial);
    begin_store(slot, snapshot);
    slot->freed_at_exit = freed_at_exit;
    show_whole_run(slot);
    __atomic_store_n(&slot->serial, last_serial, __ATOMIC_RELEASE);
}

struct ledger_snapshot *snapshots_latest(void) {
    return last_serial ? slot_of(last_serial) : NULL;
}

void snapshots_note_freed_at_exit(uint64_t bytes) {
    ASSERT_LOCKED();
    freed_at_exit += bytes;
}

// While another thread empties a pool, its bytes leave the counters before they leave the RSS. So
// they count as held until the process next grows.
void snapshots_note_rss(uint64_t rss, bool has_grown) {
    static uint64_t max_held[ROLE_COUNT];
    struct ledger_level now[ROLE_COUNT] = {0};
    for (uint32_t i = 0; i < levels_scope_count(); i++) {
        const struct ledger_scope *scope = levels_scope(i);
        uint32_t role = scope->role;
        if (scope->device == LEDGER_CPU && role < ROLE_COUNT) {
            now[role].held += scope->level.held;
            now[role].counted += scope->level.counted;
        }
    }
    for (enum ledger_role role = 0; role < ROLE_COUNT; role++) {
        max_held[role] = max_u64(now[role].held, has_grown ? 0 : max_held[role]);
        uint64_t idle = excess(max_held[role], now[role].counted);
        peak_without_idle[role] = max_u64(peak_without_idle[role], excess(rss, idle));
    }
    show_whole_run(snapshots_latest());
}

struct ledger_compiler snapshots_compiler(void) {
    ASSERT_LOCKED();
    return compiler;
}

void snapshots_set_compiler(struct ledger_compiler changed) {
    compiler = changed;
    show_whole_run(snapshots_latest());
}

bool snapshots_phase_has_room(void) {
    return phase_table_present()->snapshot != 0;
}

void snapshots_store_for_phase(const struct ledger_snapshot *snapshot,
                               const struct ledger_phase_host hosts[LEDGER_PHASE_HOSTS]) {
    const struct ledger_phase *phase = phase_table_present();
    size_t hosts_size = LEDGER_PHASE_HOSTS * sizeof *hosts;
    struct ledger_snapshot *slot = ledger_checked_items(phase->snapshot, sizeof *slot);
    struct ledger_phase_host *stored_hosts = ledger_checked_items(phase->hosts, hosts_size);
    if (!slot || !stored_hosts)
        return;
    begin_store(slot, snapshot);
    memcpy(stored_hosts, hosts, hosts_size);
    __atomic_store_n(&slot->serial, 1, __ATOMIC_RELEASE);
}

struct ledger_snapshot *snapshots_of_phase(void) {
    struct ledger_snapshot *slot =
        ledger_checked_items(phase_table_present()->snapshot, sizeof *slot);
    return slot && slot->serial ? slot : NULL;
}

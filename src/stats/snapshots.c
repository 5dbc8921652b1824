// A snapshot's serial number is written last, so that a reader never takes half of one.
#include "stats/snapshots.h"

#include "ledger/writer.h"
#include "os/lock.h"
#include "stats/internal/levels.h"
#include "stats/internal/phase_table.h"
#include "stats/internal/totals.h"

#include <string.h>

static ledger_ref table;
static uint64_t last_serial;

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

void snapshots_store(const struct ledger_snapshot *snapshot) {
    struct ledger_snapshot *slot = slot_of(++last_serial);
    begin_store(slot, snapshot);
    __atomic_store_n(&slot->serial, last_serial, __ATOMIC_RELEASE);
}

struct ledger_snapshot *snapshots_latest(void) {
    return last_serial ? slot_of(last_serial) : NULL;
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

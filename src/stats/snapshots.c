// A snapshot's serial number is written last, so that a reader never takes half of one.
#include "stats/snapshots.h"

#include "ledger/writer.h"
#include "os/lock.h"
#include "stats/internal/levels.h"
#include "stats/internal/totals.h"

#include <stdatomic.h>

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

void snapshots_store(const struct ledger_snapshot *snapshot) {
    struct ledger_snapshot *slot = slot_of(++last_serial);
    DEBUG_ASSERT(!snapshot->serial);
    slot->serial = 0;
    atomic_signal_fence(memory_order_seq_cst);
    *slot = *snapshot;
    __atomic_store_n(&slot->serial, last_serial, __ATOMIC_RELEASE);
}

struct ledger_snapshot *snapshots_latest(void) {
    return last_serial ? slot_of(last_serial) : NULL;
}

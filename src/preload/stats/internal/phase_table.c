// A forked child uses its parent's records again, so that it has room for as many phases.
#include "preload/stats/internal/phase_table.h"

#include "common/base/log.h"
#include "common/os/lock.h"
#include "ledger/format/rss.h"
#include "ledger/format/visit.h"
#include "ledger/write/writer.h"
#include "preload/stats/internal/phase_sums.h"

#include <stdatomic.h>
#include <string.h>

static ledger_ref records[LEDGER_PHASES];
static uint32_t count, present;
static uint64_t last_serial, last_noted_call;
static char last_name[LEDGER_PHASE_NAME_BYTES]; // that the program or its user gave
static atomic_bool awaits_kernel;
static bool has_refused; // a phase, for want of room. A later visit to it would seem its first

uint32_t phase_table_count(void) {
    return count;
}

struct ledger_phase *phase_table_at(uint32_t index) {
    ASSERT_LOCKED();
    return ledger_items(records[index]);
}

struct ledger_phase *phase_table_present(void) {
    return count ? phase_table_at(present) : NULL;
}

uint32_t phase_table_index(void) {
    return present;
}

static ledger_ref add_record(void) {
    ledger_ref record = ledger_append_zeroed(RECORD_PHASE, sizeof(struct ledger_phase), 1);
    if (!record || !ledger_has_spare_room(SIZE_MAX))
        return record;
    struct ledger_phase *phase = ledger_items(record);
    phase->hosts = ledger_append_zeroed(RECORD_PHASE_HOST, sizeof(struct ledger_phase_host),
                                        LEDGER_PHASE_HOSTS);
    if (phase->hosts)
        phase->snapshot =
            ledger_append_zeroed(RECORD_PHASE_SNAPSHOT, sizeof(struct ledger_snapshot), 1);
    return record;
}

// Returns whether there is room for it. It then has the index `count - 1`.
static bool add(const char *name, struct phase_point point) {
    if (!records[count])
        records[count] = add_record();
    if (!records[count])
        return false;
    struct ledger_phase *phase = phase_table_at(count++);
    *phase = (struct ledger_phase){.start_time = point.time,
                                   .first_call = point.calls,
                                   .snapshot = phase->snapshot,
                                   .hosts = phase->hosts,
                                   .is_incomplete = has_refused};
    memcpy(phase->name, name, strlen(name));
    struct ledger_snapshot *snapshot = ledger_checked_items(phase->snapshot, sizeof *snapshot);
    if (snapshot)
        snapshot->serial = 0;
    return true;
}

static void begin_visit(uint32_t index, struct phase_point point) {
    struct ledger_phase *phase = phase_table_at(index);
    phase->visit_call = point.calls;
    phase->work_rss = 0;
    last_noted_call = point.calls;
    phase->visits++;
    __atomic_store_n(&phase->serial, ++last_serial, __ATOMIC_RELEASE);
    present = index;
}

void phase_table_restart(uint64_t calls) {
    struct phase_point point = {.calls = calls};
    while (count)
        phase_table_at(--count)->visits = 0;
    has_refused = false;
    awaits_kernel = !last_name[0];
    phase_sums_restart();
    add(awaits_kernel ? LEDGER_FIRST_PHASE : last_name, point);
    begin_visit(0, point);
}

void phase_table_start(void) {
    records[0] = add_record();
    DEBUG_ASSERT(records[0]);
    phase_table_restart(0);
}

// `count` if there is none.
static uint32_t find(const char *name) {
    uint32_t index = 0;
    while (index < count && strcmp(phase_table_at(index)->name, name) != 0)
        index++;
    return index;
}

static void enter(const char *name, struct phase_point point) {
    if (find(name) == count && count >= LEDGER_PHASES - 1) {
        log_note("the process has named more than %d phases; the others are together in "
                 "'" LEDGER_LAST_PHASE "'",
                 LEDGER_PHASES - 1);
        name = LEDGER_LAST_PHASE;
    }
    uint32_t index = find(name);
    if (index == present)
        return;
    if (index == count && (count == LEDGER_PHASES || !add(name, point))) {
        log_note("the ledger had no room for a new phase, which counts with the one before it");
        has_refused = true;
        return;
    }
    struct ledger_phase *ending = phase_table_at(present);
    ending->is_incomplete |= !phase_sums_end_visit(present, point.time);
    ending->end_time = point.time;
    ending->end_call = point.calls;
    ending->calls += excess(point.calls, ending->visit_call);
    ending->rss_growth += ending->rss - ending->visit_rss;
    phase_table_at(index)->kernel_peak = ending->kernel_peak;
    phase_table_at(index)->visit_rss = ending->rss;
    begin_visit(index, point);
    phase_table_note_rss(ending->rss, ending->kernel_peak, point);
}

void phase_table_enter(const char *name, struct phase_point point) {
    ASSERT_LOCKED();
    DEBUG_ASSERT(name[0] && strlen(name) < sizeof last_name);
    memcpy(last_name, name, strlen(name) + 1);
    awaits_kernel = false;
    if (count)
        enter(name, point);
}

bool phase_table_awaits_kernel(void) {
    return atomic_load_explicit(&awaits_kernel, memory_order_relaxed);
}

void phase_table_enter_at_kernel(struct phase_point point) {
    if (atomic_exchange(&awaits_kernel, false))
        enter(LEDGER_KERNEL_PHASE, point);
}

// A look that finds nothing new reads no RSS, so the one before may be the last with the work in
// it.
void phase_table_note_rss(uint64_t rss, uint64_t kernel_peak, struct phase_point point) {
    struct ledger_phase *phase = phase_table_at(present);
    if (!phase->visit_rss)
        phase->visit_rss = rss;
    if (point.calls != last_noted_call)
        phase->work_rss = max_u64(rss, phase->rss);
    last_noted_call = point.calls;
    visit_note_rss(phase, rss, kernel_peak, point.time);
}

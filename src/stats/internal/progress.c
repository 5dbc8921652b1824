// When the table is full, every other point goes and the step doubles.
#include "stats/internal/progress.h"

#include "ledger/format_growth.h"
#include "ledger/writer.h"
#include "os/lock.h"
#include "os/os.h"
#include "stats/internal/levels.h"
#include "stats/internal/totals.h"

#include <stdatomic.h>

static ledger_ref table;
static uint32_t count;
static uint64_t step;
static _Atomic uint64_t next_call;

void progress_start(void) {
    table = ledger_append_table(RECORD_PROGRESS, sizeof(struct ledger_progress),
                                LEDGER_PROGRESS_POINTS);
    progress_restart(0);
}

void progress_restart(uint64_t calls) {
    step = 1;
    next_call = calls + step;
    count = 0;
    ledger_set_count(table, count);
}

bool progress_is_due(uint64_t calls) {
    return calls >= atomic_load_explicit(&next_call, memory_order_relaxed);
}

void progress_note(uint64_t calls) {
    ASSERT_LOCKED();
    if (!progress_is_due(calls))
        return;
    struct ledger_progress *points = ledger_items(table);
    if (count == LEDGER_PROGRESS_POINTS) {
        count /= 2;
        for (size_t i = 0; i < count; i++)
            points[i] = points[2 * i];
        step *= 2;
    }
    struct os_memory memory = os_memory(0);
    points[count] = (struct ledger_progress){.calls = calls,
                                             .time = totals_time(),
                                             .held = levels_cpu()->held,
                                             .rss = memory.rss,
                                             .data = memory.data,
                                             .in_use = levels_bytes(),
                                             .host_in_use = totals_host_bytes()};
    count += memory.rss != 0;
    ledger_set_count(table, count);
    next_call = calls + step;
}

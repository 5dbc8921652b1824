// What was folded into overflow entries meanwhile stays there; only later blocks get their sites.
#include "preload/track/stall.h"

#include "common/os/lock.h"
#include "ledger/write/writer.h"
#include "preload/kernels/place.h"
#include "preload/stats/stats.h"
#include "preload/stats/tag_table.h"

NOINLINE static void retry_ledger(void) {
    if (!ledger_retry_due())
        return;
    lock_take();
    stats_warn_of_stall();
    if (ledger_retry()) {
        place_forget_all(); // the caches remember having had no room
        tag_table_store();
    }
    lock_drop();
}

void stall_recover(struct thread *thread) {
    if (UNLIKELY(ledger_stalled()))
        retry_ledger();
    if (LIKELY(!ledger_stalled()))
        thread_ensure_record(thread);
}

// Another process has written these, so nothing in them is trusted.
#include "preload/stats/internal/marks.h"

#include "common/base/escape.h"
#include "ledger/write/writer.h"
#include "preload/stats/internal/phase_table.h"
#include "preload/stats/internal/totals.h"

enum { MARKS_IN_SMALL_LEDGER = 2 };

static ledger_ref table;
static size_t count;

void marks_start(void) {
    count = ledger_has_spare_room(SIZE_MAX) ? LEDGER_MARKS : MARKS_IN_SMALL_LEDGER;
    table = ledger_append_table(RECORD_MARK, sizeof(struct ledger_mark), count);
    ledger_set_count(table, count);
}

void marks_inherit(void) {
    struct ledger_mark *marks = ledger_items(table);
    for (size_t i = 0; i < count; i++)
        marks[i].time = marks[i].rss = marks[i].kernel_peak = 0;
}

// NULL if none waits.
static struct ledger_mark *earliest(void) {
    struct ledger_mark *marks = ledger_items(table);
    struct ledger_mark *found = NULL;
    for (struct ledger_mark *mark = marks; mark < marks + count; mark++)
        if (__atomic_load_n(&mark->is_waiting, __ATOMIC_ACQUIRE) &&
            (!found || mark->time < found->time))
            found = mark;
    return found;
}

static void take(const struct ledger_mark *stored, uint64_t calls) {
    struct ledger_mark mark = *stored;
    char name[sizeof mark.name];
    mark.name[sizeof mark.name - 1] = '\0';
    escape_text(name, sizeof name, mark.name, true);
    struct phase_point point = {
        .time = min_u64(max_u64(mark.time, phase_table_present()->start_time), totals_time()),
        .calls = calls};
    if (mark.rss)
        phase_table_note_rss(mark.rss, mark.kernel_peak, point);
    if (name[0])
        phase_table_enter(name, point);
}

NOINLINE void marks_take(uint64_t calls) {
    ledger_clear_marks();
    struct ledger_mark *mark;
    for (size_t i = 0; i < count && (mark = earliest()); i++) {
        take(mark, calls);
        __atomic_store_n(&mark->is_waiting, 0, __ATOMIC_RELEASE);
    }
}

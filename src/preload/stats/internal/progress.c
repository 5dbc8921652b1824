// When the table is full, every other point is dropped and the step doubles.
#include "preload/stats/internal/progress.h"

#include "common/os/lock.h"
#include "common/os/os.h"
#include "ledger/format/growth.h"
#include "ledger/write/writer.h"
#include "preload/stats/internal/levels.h"
#include "preload/stats/internal/totals.h"

#include <stdatomic.h>

// A site that has age buckets. It is not a pointer, because a fork may move the ledger.
struct followed {
    ledger_ref owner;
    uint32_t ages_offset;
};

static ledger_ref table; // 0 if the ledger had no room
static uint32_t count;
static uint64_t step, first_call;
static _Atomic uint64_t next_call;
static struct followed *followed;
static size_t followed_count, followed_capacity;

void progress_start(void) {
    table = ledger_append_zeroed(RECORD_PROGRESS, sizeof(struct ledger_progress),
                                 LEDGER_PROGRESS_POINTS);
    progress_restart(0);
}

void progress_restart(uint64_t calls) {
    step = 1;
    first_call = calls;
    next_call = table ? calls + step : UINT64_MAX;
    count = 0;
    if (table)
        ledger_set_count(table, count);
}

bool progress_is_due(uint64_t calls) {
    return calls >= atomic_load_explicit(&next_call, memory_order_relaxed);
}

static const struct ledger_ages *ages_of(struct followed site) {
    return (const void *)((const char *)ledger_items(site.owner) + site.ages_offset);
}

// NULL if the ledger has been overwritten.
static uint64_t *history_of(const struct ledger_ages *ages) {
    struct ledger_age_buckets *buckets = ledger_checked_items(ages->age_buckets, sizeof *buckets);
    return buckets ? buckets->history : NULL;
}

static void halve(void) {
    struct ledger_progress *points = ledger_items(table);
    count /= 2;
    ledger_set_count(table, count);
    for (size_t i = 0; i < count; i++)
        points[i] = points[2 * i];
    for (size_t site = 0; site < followed_count; site++) {
        uint64_t *history = history_of(ages_of(followed[site]));
        for (size_t i = 0; history && i < count; i++)
            history[i] = history[2 * i];
    }
    step *= 2;
}

static uint64_t idle_bytes(void) {
    uint64_t held = 0;
    for (uint32_t i = 0; i < levels_device_count(); i++)
        held += levels_device(i)->level.held;
    return excess(held, levels_bytes());
}

static void add_point(uint64_t calls) {
    struct ledger_progress *points = ledger_items(table);
    struct os_memory memory = os_memory(0);
    points[count] = (struct ledger_progress){.calls = calls,
                                             .time = totals_time(),
                                             .held = levels_cpu()->held,
                                             .rss = memory.rss,
                                             .data = memory.data,
                                             .in_use = levels_bytes(),
                                             .host_in_use = totals_host_bytes(),
                                             .anonymous = memory.anonymous,
                                             .shared = memory.shared,
                                             .peak_rss = memory.peak_rss,
                                             .idle = idle_bytes(),
                                             .work = totals_work()};
    for (size_t site = 0; site < followed_count; site++) {
        const struct ledger_ages *ages = ages_of(followed[site]);
        uint64_t *history = history_of(ages);
        if (history)
            history[count] = ages->live.bytes;
    }
    count += memory.rss != 0;
    ledger_set_count(table, count);
}

void progress_note(uint64_t calls) {
    ASSERT_LOCKED();
    if (!progress_is_due(calls))
        return;
    if (next_call == first_call + 1)
        count = 0; // drop the point from progress_note_fork
    if (count == LEDGER_PROGRESS_POINTS)
        halve();
    add_point(calls);
    next_call = calls + step;
}

void progress_note_fork(uint64_t calls) {
    ASSERT_LOCKED();
    if (table && calls == first_call && !count)
        add_point(calls);
}

// Fills in the earlier points too: the site's blocks have been live at least since it allocated the
// last of them.
void progress_follow(const struct ledger_ages *ages, const void *owner) {
    ASSERT_LOCKED();
    if (followed_count == followed_capacity &&
        !os_grow_array((void **)&followed, &followed_capacity, sizeof *followed))
        return;
    followed[followed_count++] =
        (struct followed){.owner = ledger_ref_of(owner),
                          .ages_offset = (uint32_t)((const char *)ages - (const char *)owner)};
    const struct ledger_progress *points = ledger_items(table);
    uint64_t *history = history_of(ages);
    for (size_t i = 0; history && i < count; i++)
        history[i] = points[i].calls > ages->last_allocated ? ages->live.bytes : 0;
}

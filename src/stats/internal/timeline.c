// Each slot covers one stretch of time. When the slots run out, neighbours merge and the stretch
// doubles; a slot keeps the highs within it, so no spike is lost.
#include "stats/internal/timeline.h"

#include "ledger/writer.h"
#include "os/lock.h"
#include "os/os.h"
#include "stats/ages.h"
#include "stats/internal/levels.h"
#include "stats/internal/phase_table.h"
#include "stats/internal/totals.h"

#include <stdatomic.h>

#define FIRST_STRETCH (2 * NS_PER_MS)
#define LONGEST_WAIT (200 * NS_PER_MS) // keeps the newest slot fresh for `tvmem top`

static ledger_ref table;
static uint64_t stretch, slot_end;
static uint64_t most_live, most_held; // since the last sample
static _Atomic uint64_t next_sample;

void timeline_start(void) {
    table = ledger_append_table(RECORD_SAMPLE, sizeof(struct ledger_sample), LEDGER_SAMPLES);
    timeline_restart();
}

void timeline_restart(void) {
    stretch = FIRST_STRETCH;
    slot_end = most_live = most_held = 0;
    next_sample = 0;
    ledger_set_count(table, 0);
}

uint64_t timeline_rss(void) {
    const struct ledger_sample *samples = ledger_items(table);
    size_t count = ledger_record(table)->count;
    return count ? samples[count - 1].rss : 0;
}

void timeline_hurry(void) {
    next_sample = 0;
}

bool timeline_due(void) {
    return totals_time() >= atomic_load_explicit(&next_sample, memory_order_relaxed);
}

static struct ledger_sample merge(const struct ledger_sample *earlier, struct ledger_sample later) {
    later.most_live = max_u64(later.most_live, earlier->most_live);
    later.most_held = max_u64(later.most_held, earlier->most_held);
    later.most_rss = max_u64(later.most_rss, earlier->most_rss);
    return later;
}

static void halve(struct ledger_sample *samples) {
    for (size_t i = 0; i < LEDGER_SAMPLES / 2; i++)
        samples[i] = merge(&samples[2 * i], samples[2 * i + 1]);
    ledger_set_count(table, LEDGER_SAMPLES / 2);
    stretch *= 2;
}

static void store(struct ledger_sample sample) {
    struct ledger_sample *samples = ledger_items(table);
    const struct ledger_record *record = ledger_record(table);
    if (sample.time < slot_end) {
        samples[record->count - 1] = merge(&samples[record->count - 1], sample);
        return;
    }
    if (record->count == LEDGER_SAMPLES)
        halve(samples);
    samples[record->count] = sample;
    ledger_set_count(table, record->count + 1);
    slot_end = sample.time + stretch;
}

NOINLINE void timeline_sample(struct os_memory memory) {
    ASSERT_LOCKED();
    const struct ledger_level *cpu = levels_cpu();
    const struct ledger_sample *samples = ledger_items(table);
    size_t count = ledger_record(table)->count;
    if (!memory.rss && count) { // as when the program has no descriptor left
        memory.rss = samples[count - 1].rss;
        memory.data = samples[count - 1].data;
    }
    // A high-water mark that has risen since the last sample was reached within this stretch.
    bool spiked = totals_note_peak_rss(memory.peak_rss);
    uint64_t now = totals_time();
    phase_table_note_rss(memory.rss, memory.peak_rss,
                         (struct phase_point){.time = now, .calls = ages_now()});
    store((struct ledger_sample){.time = now,
                                 .work = totals_work(),
                                 .live = cpu->counted,
                                 .held = cpu->held,
                                 .rss = memory.rss,
                                 .data = memory.data,
                                 .most_live = max_u64(most_live, cpu->counted),
                                 .most_held = max_u64(most_held, cpu->held),
                                 .most_rss = spiked ? memory.peak_rss : memory.rss});
    most_live = most_held = 0;
    next_sample = now + min_u64(stretch, LONGEST_WAIT);
}

void timeline_update(void) {
    ASSERT_LOCKED();
    most_live = max_u64(most_live, levels_cpu()->counted);
    most_held = max_u64(most_held, levels_cpu()->held);
    if (UNLIKELY(timeline_due()))
        timeline_sample(os_memory(0));
}

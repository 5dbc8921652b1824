// Each slot covers one stretch of time. When the slots run out, neighbours merge and the stretch
// doubles; a slot keeps the highs within it, so no spike is lost.
#include "stats/timeline.h"

#include "ledger/writer.h"
#include "os/os.h"

#include <stdatomic.h>

#define FIRST_STRETCH (2 * NS_PER_MS)
#define LONGEST_WAIT (200 * NS_PER_MS) // keeps the newest slot fresh for `tvmem top`

static uint64_t origin, stretch, slot_end;
static uint64_t most_live, most_held; // since the last sample
static _Atomic uint64_t next_sample;

void timeline_start(void) {
    origin = os_now();
    stretch = FIRST_STRETCH;
    slot_end = most_live = most_held = 0;
    next_sample = 0;
    ledger->sample_count = 0;
}

uint64_t timeline_now(void) {
    return os_now() - origin;
}

bool timeline_due(void) {
    return timeline_now() >= atomic_load_explicit(&next_sample, memory_order_relaxed);
}

static struct ledger_sample merge(const struct ledger_sample *earlier, struct ledger_sample later) {
    later.most_live = max_u64(later.most_live, earlier->most_live);
    later.most_held = max_u64(later.most_held, earlier->most_held);
    later.most_rss = max_u64(later.most_rss, earlier->most_rss);
    return later;
}

static void halve(void) {
    for (size_t i = 0; i < LEDGER_SAMPLES / 2; i++)
        ledger->samples[i] = merge(&ledger->samples[2 * i], ledger->samples[2 * i + 1]);
    ledger->sample_count = LEDGER_SAMPLES / 2;
    stretch *= 2;
}

NOINLINE void timeline_sample(void) {
    const struct ledger_level *cpu = &ledger->devices[0].level;
    struct os_memory memory = os_memory(0);
    if (!memory.rss && ledger->sample_count) { // as when the program has no descriptor left
        memory.rss = ledger->samples[ledger->sample_count - 1].rss;
        memory.data = ledger->samples[ledger->sample_count - 1].data;
    }
    struct ledger_sample sample = {.time = timeline_now(),
                                   .work = ledger->allocations + ledger->kernels,
                                   .live = cpu->counted,
                                   .held = cpu->held,
                                   .rss = memory.rss,
                                   .data = memory.data,
                                   .most_live = max_u64(most_live, cpu->counted),
                                   .most_held = max_u64(most_held, cpu->held),
                                   .most_rss = memory.rss};
    most_live = most_held = 0;
    ledger->peak_rss = max_u64(ledger->peak_rss, memory.peak_rss);
    next_sample = sample.time + min_u64(stretch, LONGEST_WAIT);
    if (sample.time < slot_end) {
        struct ledger_sample *newest = &ledger->samples[ledger->sample_count - 1];
        *newest = merge(newest, sample);
        return;
    }
    if (ledger->sample_count == LEDGER_SAMPLES)
        halve();
    ledger->samples[ledger->sample_count] = sample;
    __atomic_store_n(&ledger->sample_count, ledger->sample_count + 1, __ATOMIC_RELEASE);
    slot_end = sample.time + stretch;
}

void timeline_update(void) {
    most_live = max_u64(most_live, ledger->devices[0].level.counted);
    most_held = max_u64(most_held, ledger->devices[0].level.held);
    if (UNLIKELY(timeline_due()))
        timeline_sample();
}

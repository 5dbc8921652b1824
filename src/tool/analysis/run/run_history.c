// Wherever the samples leave a doubt, the larger figure is taken.
#include "tool/analysis/run/run_history.h"

#include "ledger/read/peak.h"

// The timeline does not tell a forked process's own bytes from those that it inherited. The latter
// only ever fall, so the sites give a floor for them up to the peak, and another after it.
struct split {
    uint64_t inherited_at_peak, inherited_at_end;
    uint64_t most_own;
};

static uint64_t most_in_use(const struct ledger_contents *ledger, const struct ledger_site *site) {
    uint64_t largest = max_u64(site->largest.bytes, site->largest_waiting.bytes);
    uint64_t at_once;
    if (__builtin_mul_overflow(max_u64(site->rises, 1), largest, &at_once))
        at_once = INT64_MAX;
    return max_u64(min_u64(site->total_bytes, at_once),
                   max_u64(peak_share(ledger, site), site->live + site->charged));
}

static struct split split_of(const struct ledger_contents *ledger, size_t device) {
    if (!ledger->header.forked)
        return (struct split){.most_own = INT64_MAX};
    struct split split = {0};
    for (const struct ledger_site *site = ledger->sites; site < ledger->sites + ledger->site_count;
         site++) {
        if (ledger->scopes[site->key.scope].device != device)
            continue;
        if (site->inherited) {
            split.inherited_at_peak += peak_share(ledger, site);
            split.inherited_at_end += site->live + site->charged + site->bytes_freed_at_exit;
        } else {
            split.most_own = report_capped_sum(split.most_own, most_in_use(ledger, site));
        }
    }
    return split;
}

// Times are the ledger's own.
struct span {
    uint64_t start, end, least, most, most_held;
};

// What becomes the history of one device.
struct source {
    const struct ledger_contents *ledger;
    const struct ledger_device *device;
    struct ledger_samples samples;
    struct figures figures;
    struct split split;
    uint64_t work; // at the end
};

static struct run_stretch stretch_of(const struct source *source, struct span span) {
    const struct ledger_header *header = &source->ledger->header;
    const struct split *split = &source->split;
    bool before_peak = span.end <= source->device->peak_time;
    uint64_t most = min_u64(span.most, INT64_MAX);
    uint64_t held = min_u64(max_u64(most, span.most_held), INT64_MAX);
    uint64_t inherited =
        min_u64(most, before_peak ? split->inherited_at_peak : split->inherited_at_end);
    return (struct run_stretch){
        .start = max_u64(report_capped_sum(header->start_time, span.start), header->saved_time),
        .own = {[GAUGE_IN_USE] = min_u64(most - inherited, split->most_own),
                [GAUGE_HELD] = held - inherited},
        .inherited = inherited,
        .least = span.least};
}

// After the last sample, which for a process that left by _exit may be most of its life.
static struct span last_span(const struct source *source) {
    const struct figures *figures = &source->figures;
    struct span span = {.end = UINT64_MAX,
                        .least = figures->live_bytes,
                        .most = figures->peak_bytes,
                        .most_held = figures->peak_held_bytes};
    if (!source->samples.count)
        return span;
    const struct ledger_sample *last = &source->samples.items[source->samples.count - 1];
    span.start = last->time;
    if (source->ledger->header.finished || source->work == last->work) {
        span.most = max_u64(last->live, figures->live_bytes);
        span.most_held = max_u64(last->held, figures->held_bytes);
    }
    return span;
}

// A sample comes with an allocation, so a long wait and the allocation that ends it share a
// stretch. If that was the stretch's only work and made the peak, its time is known.
static bool ends_a_wait(const struct ledger_device *device, const struct ledger_sample *before,
                        const struct ledger_sample *sample) {
    return sample->work == before->work + 1 && sample->most_live == device->level.peak &&
           device->peak_time > before->time && device->peak_time <= sample->time;
}

static struct run_stretches stretches_of(struct region *region, const struct source *source) {
    struct run_stretches history = {0};
    struct ledger_sample before = {0};
    for (size_t i = 0; i < source->samples.count; i++) {
        const struct ledger_sample *sample = &source->samples.items[i];
        struct span span = {.start = before.time,
                            .least = i ? before.live : UINT64_MAX,
                            .most = before.live,
                            .most_held = before.held};
        if (ends_a_wait(source->device, &before, sample)) {
            span.end = source->device->peak_time;
            *LIST_ADD(region, &history) = stretch_of(source, span);
            span.start = span.end;
        }
        span.end = sample->time;
        span.most = max_u64(span.most, sample->most_live); // its own highs leave out its start
        span.most_held = max_u64(span.most_held, sample->most_held);
        *LIST_ADD(region, &history) = stretch_of(source, span);
        before = *sample;
    }
    *LIST_ADD(region, &history) = stretch_of(source, last_span(source));
    return history;
}

struct run_stretches run_history_of(struct region *region, const struct ledger_contents *ledger,
                                    const struct report *report, size_t device) {
    struct source source = {.ledger = ledger,
                            .device = &ledger->devices[device],
                            .samples = contents_samples(ledger, device),
                            .figures = report_device_at(report, device).figures,
                            .split = split_of(ledger, device),
                            .work = ledger->totals.allocations + report->totals.kernel_calls};
    return stretches_of(region, &source);
}

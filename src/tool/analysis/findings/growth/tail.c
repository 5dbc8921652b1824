// The program frees everything as it exits, so the final size shows nothing. Instead the tail's
// highs must exceed those of the work before it. The memory must also come from a place that
// allocates repeatedly, since saving the results once is not growth.
#include "tool/analysis/findings/growth/tail.h"

#define MIN_TVM MIB
#define MIN_RSS (16 * MIB)

enum {
    MIN_BLOCKS = 4,
    MIN_ALLOCATIONS = 8,
    COPIES = 4, // how many copies of its tensors a healthy program may make
};

struct tail {
    struct ledger_progress start;
    uint64_t usual_from, end; // times. The usual highs are those from `usual_from` to `start`
    uint64_t results;         // what was in use after the process's only call, or 0
};

static uint64_t copies_of(uint64_t bytes) {
    return min_u64(bytes, INT64_MAX / COPIES) * COPIES;
}

// Without a call or a fork, start-up ends with TVM's first allocation.
static uint64_t end_of_start_up(const struct ledger_contents *ledger) {
    for (size_t i = 0; i < ledger->sample_count; i++)
        if (ledger->samples[i].work)
            return ledger->samples[i].time;
    return 0;
}

static struct tail tail_of(const struct ledger_contents *ledger, struct series_span span,
                           uint64_t end) {
    if (!ledger->progress_count)
        return (struct tail){.start = {.time = end_of_start_up(ledger), .peak_rss = LEDGER_UNKNOWN},
                             .end = end};
    size_t first = span.end ? series_last_point(span) : 0;
    struct tail tail = {.start = ledger->progress[first], .end = end};
    tail.start.calls = excess(tail.start.calls, ledger->totals.first_call);
    if (tail.start.work == LEDGER_UNKNOWN)
        tail.start.work = 0;
    if (span.end)
        tail.usual_from = ledger->progress[(span.first + first) / 2].time;
    if (contents_calls(ledger) == 1)
        tail.results = tail.start.in_use;
    return tail;
}

struct highs {
    uint64_t lowest, usual, late;
};

// A sample holds the highs since the previous sample. One that spans the tail's start counts as
// late, so that even very quick growth is seen.
static struct highs highs_of(struct ledger_samples samples, const struct tail *tail, bool of_rss,
                             uint64_t at_start) {
    struct highs highs = {.lowest = UINT64_MAX, .usual = at_start};
    for (size_t i = 0; i < samples.count; i++) {
        const struct ledger_sample *sample = &samples.items[i];
        uint64_t max = of_rss ? sample->max_rss : sample->max_live;
        uint64_t bytes = of_rss ? sample->rss : sample->live;
        if (sample->time > tail->end)
            break;
        // The clock is coarse, so within one tick the work counter gives the order.
        if (sample->time > tail->start.time ||
            (tail->start.work && sample->work > tail->start.work)) {
            highs.late = max_u64(highs.late, max);
        } else if (sample->time >= tail->usual_from) {
            highs.usual = max_u64(highs.usual, max);
            highs.lowest = min_u64(highs.lowest, bytes);
        } else {
            highs.usual = max_u64(at_start, bytes);
        }
    }
    return highs;
}

static struct highs highs_of_tvm(const struct ledger_contents *ledger, const struct tail *tail,
                                 size_t device) {
    const struct ledger_level *level = &ledger->devices[device].level;
    if (!ledger->progress_count && !ledger->header.forked)
        return (struct highs){.late = level->peak};
    struct highs highs = highs_of(contents_samples(ledger, device), tail, false,
                                  ledger->device_count == 1 ? tail->start.in_use : 0);
    if (tail->end == UINT64_MAX)
        highs.late = max_u64(highs.late, level->counted);
    return highs;
}

static uint64_t excess_of(struct highs highs) {
    return excess(highs.late, highs.usual);
}

// Returns how far the late high is above the usual one, or 0 if the work explains that. Its usual
// swing may double, as when two requests overlap, and a single call's results may be copied.
static uint64_t rise_of(struct highs highs, const struct tail *tail, uint64_t min) {
    uint64_t swing = tail->start.calls ? excess(highs.usual, highs.lowest) : 0;
    uint64_t rise = excess_of(highs);
    return excess(rise, max_u64(swing, copies_of(tail->results))) >= min ? rise : 0;
}

// Whether, in the tail, the site reached a new high in live blocks, or began to replace a block
// with ever larger ones.
static bool repeats(const struct ledger_site *sum, const struct tail *tail) {
    return (sum->rises >= MIN_BLOCKS && sum->last_rise_work > tail->start.work) ||
           (sum->allocations >= MIN_ALLOCATIONS && sum->first_rise_work > tail->start.work &&
            sum->largest.bytes / 3 * 2 > sum->total_bytes / sum->allocations);
}

static struct growth find_on_device(const struct finder *finder, const struct tail *tail,
                                    size_t device) {
    const struct ledger_contents *ledger = finder->ledger;
    struct growth found = {.kind = GROWTH_TVM};
    uint64_t rise = rise_of(highs_of_tvm(ledger, tail, device), tail, MIN_TVM);
    uint64_t max = 0;
    for (size_t i = 0; rise && i < finder->sites->count; i++) {
        const struct joined_site *site = &finder->sites->items[i];
        uint64_t bytes = report_capped_sum(min_u64(site->sum.total_bytes, rise), site->sum.at_peak);
        if (ledger->scopes[site->sum.key.scope].device == device && repeats(&site->sum, tail) &&
            site->age_buckets.last_allocated >= tail->start.calls && bytes > max) {
            max = bytes;
            found.site = &finder->report->sites.items[i];
            found.rise.bytes = rise;
        }
    }
    return found;
}

// If host memory was not recorded, the samples miss spikes, and only the kernel's high-water mark
// can be trusted. There are then also no host lines to tell a pile of blocks from a few copies of
// one large tensor, so the threshold allows for such copies.
static uint64_t rise_of_rss(const struct finder *finder, const struct tail *tail, bool has_host) {
    const struct ledger_contents *ledger = finder->ledger;
    const struct ledger_totals *totals = &ledger->totals;
    struct ledger_samples samples = contents_samples(ledger, LEDGER_CPU);
    struct highs highs = highs_of(samples, tail, true, tail->start.rss);
    if (tail->end == UINT64_MAX && totals->last_rss != LEDGER_UNKNOWN)
        highs.late = max_u64(highs.late, totals->last_rss);
    if (has_host)
        return rise_of(highs, tail, MIN_RSS);
    if (tail->start.peak_rss != LEDGER_UNKNOWN) {
        highs.lowest = highs.usual = tail->start.peak_rss;
        if (tail->end == UINT64_MAX && totals->peak_rss != LEDGER_UNKNOWN)
            highs.late = max_u64(highs.late, totals->peak_rss);
    }
    uint64_t tensors = excess_of(highs_of_tvm(ledger, tail, LEDGER_CPU));
    return rise_of(highs, tail, report_capped_sum(MIN_RSS, copies_of(tensors)));
}

static struct growth find_on_host(const struct finder *finder, const struct host_lines *lines,
                                  const struct tail *tail) {
    bool has_host = report_has_hook(finder->report, "host");
    struct growth found = {.kind = GROWTH_RSS, .rise.bytes = rise_of_rss(finder, tail, has_host)};
    if (!has_host || !found.rise.bytes)
        return found;
    uint64_t repeated = 0;
    for (size_t i = 0; i < lines->count; i++) {
        const struct host_line *line = &lines->items[i];
        if (line->allocations < MIN_ALLOCATIONS ||
            line->age_buckets.last_allocated < tail->start.calls ||
            host_lines_is_import(finder->ledger, line))
            continue;
        repeated = report_capped_sum(repeated, line->max);
        if (!found.line || line->max > found.line->max)
            found.line = line;
    }
    found.kind = GROWTH_HOST;
    found.rise.bytes = repeated >= MIN_RSS ? min_u64(repeated, found.rise.bytes) : 0;
    return found;
}

struct growth tail_find(const struct finder *finder, const struct host_lines *lines,
                        struct series_span span, uint64_t until) {
    struct tail tail = tail_of(finder->ledger, span, until);
    for (size_t device = 0; device < finder->ledger->device_count; device++) {
        struct growth found = find_on_device(finder, &tail, device);
        if (found.rise.bytes)
            return found;
    }
    if (!finder->ledger->progress_count && report_has_hook(finder->report, "host"))
        tail.start.time = 0; // the host lines can tell start-up from repeated allocation
    return find_on_host(finder, lines, &tail);
}

// A source is a site group or a host line. Each is checked alone, so that the swings of one cannot
// hide the growth of another. Memory with no history of its own counts as one more source. For
// example:
//
//   batches      50  10  60  10  40  10    floor  10  10  10  10  10  10    level
//   a leak        1   2   3   4   5   6    floor   1   2   3   4   5   6    rising
//   their total  51  12  63  14  45  16    the rise is small beside the swings
#include "tool/analysis/findings/growth/growth.h"

#define NEVER UINT64_MAX
#define MAX_FRAGMENTATION (32 * MIB)

enum { FEW_BLOCKS = 3 };
enum { FRAGMENTATION_RATIO = 20 }; // times the jitter of the RSS

// TVM's bytes are exact. The host's are coarser: Python takes its arenas 1 MiB at a time, and a
// sampled block stands for half a MiB. The RSS also gains a few MiB as glibc's heap fragments.
static const struct series_limits limits[GROWTH_KINDS] = {
    [GROWTH_TVM] = {.any = MIB, .steady = GROWTH_MIN_TVM, .smooth = 16 * KIB},
    [GROWTH_SHARED] = {.any = 4 * MIB, .steady = 2 * MIB, .smooth = 512 * KIB},
    [GROWTH_HOST] = {.any = 4 * MIB, .steady = 2 * MIB, .smooth = 512 * KIB},
    [GROWTH_RSS] = {.any = GROWTH_MIN_RSS, .steady = 4 * MIB, .smooth = MIB},
    [GROWTH_POOL] = {.any = NEVER, .steady = 32 * MIB, .smooth = 8 * MIB},
};

struct source {
    struct series history;
    uint64_t last_allocated;
    bool has_few_blocks; // so it can only grow by replacing them with larger ones
    struct growth growth;
};

struct sources {
    LIST_OF(struct source);
};

// All zero if the ledger does not have that figure.
#define SERIES_OF(ledger, field) series_at(ledger, offsetof(struct ledger_progress, field))
static struct series series_at(const struct ledger_contents *ledger, size_t offset) {
    struct series series = {0};
    for (size_t i = 0; i < min_u64(ledger->progress_count, LEDGER_PROGRESS_POINTS); i++) {
        uint64_t bytes = *(const uint64_t *)((const char *)&ledger->progress[i] + offset);
        series.bytes[i] = bytes > INT64_MAX ? 0 : bytes;
    }
    return series;
}

static void add_history(struct source *source, const struct age_bucket_list *age_buckets) {
    series_add(&source->history, &age_buckets->history);
    source->last_allocated = max_u64(source->last_allocated, age_buckets->last_allocated);
}

// A site group is one source, named after its largest site.
static struct sources sources_of_tvm(struct region *region, const struct finder *finder) {
    struct sources sources = {0};
    list_extend(region, &sources.any, sizeof *sources.items, finder->sites->site_group_count);
    uint64_t *blocks = region_alloc(region, sources.count * sizeof *blocks);
    for (size_t i = 0; i < finder->sites->count; i++) {
        const struct report_site *site = &finder->report->sites.items[i];
        struct source *source = &sources.items[finder->sites->items[i].site_group];
        add_history(source, &finder->sites->items[i].age_buckets);
        if (!source->growth.site ||
            site->bytes_at_work_end.value > source->growth.site->bytes_at_work_end.value)
            source->growth.site = site;
        blocks[finder->sites->items[i].site_group] += site->blocks_at_work_end.value;
    }
    for (size_t i = 0; i < sources.count; i++)
        sources.items[i].has_few_blocks = blocks[i] <= FEW_BLOCKS;
    return sources;
}

static struct sources sources_of_host(struct region *region, const struct host_lines *lines,
                                      bool of_files) {
    struct sources sources = {0};
    for (size_t i = 0; i < lines->count; i++) {
        if (lines->items[i].is_file != of_files)
            continue;
        struct source *source = LIST_ADD(region, &sources);
        add_history(source, &lines->items[i].age_buckets);
        source->growth.line = &lines->items[i];
    }
    return sources;
}

static void add_remainder(struct region *region, struct sources *sources, struct series total,
                          enum growth_kind kind) {
    for (size_t source = 0; source < sources->count; source++)
        for (size_t i = 0; i < LEDGER_PROGRESS_POINTS; i++)
            total.bytes[i] = excess(total.bytes[i], sources->items[source].history.bytes[i]);
    *LIST_ADD(region, sources) = (struct source){
        .history = total, .last_allocated = UINT64_MAX, .has_few_blocks = kind == GROWTH_TVM};
}

// Whether the source has stopped allocating but still frees, as when other code takes over its
// sliding window. Its fall then offsets that code's rise.
static bool is_handing_over(const struct finder *finder, const struct source *source,
                            struct series_span span) {
    const struct ledger_contents *ledger = finder->ledger;
    const uint64_t *bytes = source->history.bytes;
    size_t falls = 0;
    for (size_t i = span.first + (span.end - span.first) / 2; i + 1 < span.end; i++)
        falls +=
            bytes[i + 1] < bytes[i] &&
            excess(ledger->progress[i].calls, ledger->totals.first_call) > source->last_allocated;
    return falls > 1 || (falls && bytes[span.end - 1]);
}

static bool has_risen_with(const struct series *total, struct series_rise rise) {
    return series_largest_rise(total, (struct series_span){rise.from, rise.to + 1}) >=
           rise.bytes / 2;
}

static struct series_rise net_rise(struct series series, const struct series *handed_over,
                                   const struct series *total, struct series_span span,
                                   struct series_limits min) {
    series_add(&series, handed_over);
    struct series_rise rise = series_find_rise(&series, span, min);
    return has_risen_with(total, rise) ? rise : (struct series_rise){0};
}

// Returns the source with the largest rise. If none rises enough alone, those that rise at all are
// added together, and the largest of them is named.
static struct growth find_among(const struct finder *finder, struct sources sources,
                                const struct series *total, struct series_span span,
                                enum growth_kind kind) {
    struct series handed_over = {0};
    for (size_t i = 0; i < sources.count; i++)
        if (is_handing_over(finder, &sources.items[i], span))
            series_add(&handed_over, &sources.items[i].history);
    struct series together = {0};
    struct growth largest = {0};
    struct growth alone = {0};
    for (size_t i = 0; i < sources.count; i++) {
        const struct source *source = &sources.items[i];
        struct growth growth = source->growth;
        struct series_limits min = limits[kind];
        min.at_any_pace = source->has_few_blocks;
        growth.rise = series_find_rise(&source->history, span,
                                       (struct series_limits){1, 1, 1, min.at_any_pace});
        if (!growth.rise.bytes || is_handing_over(finder, source, span))
            continue;
        series_add(&together, &source->history);
        largest = growth.rise.bytes > largest.rise.bytes ? growth : largest;
        if (!series_find_rise(&source->history, span, min).bytes)
            continue;
        growth.rise = net_rise(source->history, &handed_over, total, span, min);
        alone = growth.rise.bytes > alone.rise.bytes ? growth : alone;
    }
    largest.rise = net_rise(together, &handed_over, total, span, limits[kind]);
    return alone.rise.bytes ? alone : largest;
}

// The source that grew most during the rise, if that was over a quarter of it.
static struct growth blame(struct sources sources, struct series_rise rise) {
    struct growth found = {0};
    uint64_t max = rise.bytes / 4;
    for (size_t i = 0; i < sources.count; i++) {
        const uint64_t *bytes = sources.items[i].history.bytes;
        if (excess(bytes[rise.to], bytes[rise.from]) > max) {
            max = bytes[rise.to] - bytes[rise.from];
            found = sources.items[i].growth;
        }
    }
    found.rise = rise;
    return found;
}

// A site that frees its block before it allocates a larger one has no history, so its growth shows
// only in the remainder. This finds such a source by its final size.
static void blame_replaced_block(const struct finder *finder, struct sources sources,
                                 struct growth *growth) {
    const struct ledger_contents *ledger = finder->ledger;
    uint64_t since = excess(ledger->progress[growth->rise.from].calls, ledger->totals.first_call);
    uint64_t max = growth->rise.bytes / 2;
    for (size_t i = 0; i < sources.count; i++) {
        const struct source *source = &sources.items[i];
        uint64_t bytes = source->growth.site   ? source->growth.site->bytes_at_work_end.value
                         : source->growth.line ? source->growth.line->bytes
                                               : 0;
        bytes = excess(bytes, source->history.bytes[growth->rise.to]);
        if (source->last_allocated >= since && bytes > max) {
            max = bytes;
            growth->site = source->growth.site;
            growth->line = source->growth.line;
        }
    }
}

static struct growth find_in_total(struct region *region, const struct finder *finder,
                                   struct sources sources, struct series total,
                                   struct series_span span, enum growth_kind kind) {
    add_remainder(region, &sources, total, kind);
    struct growth growth = find_among(finder, sources, &total, span, kind);
    if (growth.rise.bytes && !growth.site && !growth.line)
        blame_replaced_block(finder, sources, &growth);
    return growth;
}

// Subtracts what TVM holds, and adds a constant so that the result is never negative.
static struct series minus_held(const struct ledger_contents *ledger, struct series series) {
    struct series held = SERIES_OF(ledger, held);
    uint64_t max = 0;
    for (size_t i = 0; i < LEDGER_PROGRESS_POINTS; i++)
        max = max_u64(max, held.bytes[i]);
    for (size_t i = 0; i < LEDGER_PROGRESS_POINTS; i++)
        series.bytes[i] = report_capped_sum(series.bytes[i], max - held.bytes[i]);
    return series;
}

// Older ledgers, and those recorded under gVisor, have no breakdown of the RSS.
static bool has_anonymous(const struct ledger_contents *ledger) {
    return SERIES_OF(ledger, anonymous).bytes[0];
}

static struct series rss_of(const struct ledger_contents *ledger) {
    return has_anonymous(ledger) ? SERIES_OF(ledger, anonymous) : SERIES_OF(ledger, rss);
}

uint64_t growth_from_fragmentation(const struct ledger_contents *ledger) {
    struct series beyond = minus_held(ledger, rss_of(ledger));
    struct series_span all = {0, min_u64(ledger->progress_count, LEDGER_PROGRESS_POINTS)};
    return min_u64(series_jitter(&beyond, all), MAX_FRAGMENTATION / FRAGMENTATION_RATIO) *
           FRAGMENTATION_RATIO;
}

// If host memory was recorded, the host lines show growth better than the RSS does, so the RSS gets
// high limits for all but smooth growth. Otherwise those limits are raised only as far as the RSS
// shows signs of fragmentation.
static struct series_limits limits_of_rss(const struct finder *finder, struct series_span span) {
    uint64_t fragmentation = report_has_hook(finder->report, "host")
                                 ? MAX_FRAGMENTATION
                                 : growth_from_fragmentation(finder->ledger);
    struct series_limits min = limits[GROWTH_RSS];
    bool has_warmed_up = span.end - span.first >= SERIES_ENOUGH_POINTS;
    min.any = max_u64(min.any, fragmentation);
    min.steady = has_warmed_up ? max_u64(min.steady, fragmentation) : min.any;
    return min;
}

// Whether the rise may be TVM's own pages being written for the first time, as in a KV cache. Those
// raise the RSS but take no new address space.
static bool may_be_touched(const struct ledger_contents *ledger, struct series_rise rise) {
    struct series data = minus_held(ledger, SERIES_OF(ledger, data));
    return has_anonymous(ledger) && rise.bytes <= ledger->progress[rise.to].held &&
           !has_risen_with(&data, rise);
}

// malloc may keep what the program has freed.
static bool may_be_freed(const struct ledger_contents *ledger, struct series_span span,
                         struct series_rise rise) {
    struct series host = SERIES_OF(ledger, host_in_use);
    span.first = (span.first + rise.from) / 2;
    return rise.bytes <= series_largest_fall(&host, span);
}

// The rise of the RSS beyond what TVM holds.
static struct series_rise rise_of_rss(const struct finder *finder, struct series_span span) {
    const struct ledger_contents *ledger = finder->ledger;
    struct series rss = rss_of(ledger);
    struct series beyond = minus_held(ledger, rss);
    struct series_rise rise = series_find_rise(&beyond, span, limits_of_rss(finder, span));
    return has_risen_with(&rss, rise) && !may_be_touched(ledger, rise) &&
                   !may_be_freed(ledger, span, rise)
               ? rise
               : (struct series_rise){0};
}

static struct growth find(struct region *region, const struct finder *finder,
                          const struct host_lines *lines, struct series_span span,
                          enum growth_kind kind) {
    const struct ledger_contents *ledger = finder->ledger;
    if (kind == GROWTH_TVM)
        return find_in_total(region, finder, sources_of_tvm(region, finder),
                             SERIES_OF(ledger, in_use), span, kind);
    struct sources sources = sources_of_host(region, lines, kind == GROWTH_SHARED);
    if (kind == GROWTH_HOST)
        return find_in_total(region, finder, sources, SERIES_OF(ledger, host_in_use), span, kind);
    if (kind == GROWTH_RSS)
        return blame(sources, rise_of_rss(finder, span));
    struct series total = kind == GROWTH_POOL ? SERIES_OF(ledger, idle) : SERIES_OF(ledger, shared);
    struct series_rise rise = series_find_rise(&total, span, limits[kind]);
    return kind == GROWTH_POOL ? (struct growth){.rise = rise} : blame(sources, rise);
}

struct growth growth_find(const struct finder *finder, const struct host_lines *lines,
                          struct series_span span, enum growth_kind kind) {
    OWNED_REGION region = {0};
    struct growth growth = find(&region, finder, lines, span, kind);
    growth.kind = kind;
    return growth;
}

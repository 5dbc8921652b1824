// Each place is judged alone, so that the swings of one cannot hide the growth of another. What
// has no history of its own counts as one more place.
#include "tool/analysis/findings/growth/growth.h"

#define NEVER UINT64_MAX
#define MAX_CREEP (32 * MIB)

enum { FEW_BLOCKS = 3 };
enum { CREEP_RATIO = 20 }; // to the jitter of the RSS

// TVM's bytes are exact. Python takes its arenas by the MiB, and a sample stands for half of one.
// glibc's heap creeps up by a few MiB as it fragments.
static const struct series_limits limits[GROWER_COUNT] = {
    [GROWER_TVM] = {.any = MIB, .steady = GROWERS_MIN_TVM, .smooth = 16 * KIB},
    [GROWER_SHARED] = {.any = 4 * MIB, .steady = 2 * MIB, .smooth = 512 * KIB},
    [GROWER_HOST] = {.any = 4 * MIB, .steady = 2 * MIB, .smooth = 512 * KIB},
    [GROWER_RSS] = {.any = GROWERS_MIN_RSS, .steady = 4 * MIB, .smooth = MIB},
    [GROWER_POOL] = {.any = NEVER, .steady = 32 * MIB, .smooth = 8 * MIB},
};

struct place {
    struct series history;
    uint64_t last_taken;
    bool has_few_blocks; // so it can only grow by replacing them with larger ones
    struct grower grower;
};

struct places {
    LIST_OF(struct place);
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

static void add_history(struct place *place, const struct age_bucket_list *age_buckets) {
    series_add(&place->history, &age_buckets->history);
    place->last_taken = max_u64(place->last_taken, age_buckets->last_taken);
}

// A family is one place, under the name of its largest site.
static struct places places_of_tvm(struct region *region, const struct finder *finder) {
    struct places places = {0};
    list_extend(region, &places.any, sizeof *places.items, finder->sites->site_group_count);
    uint64_t *blocks = region_alloc(region, places.count * sizeof *blocks);
    for (size_t i = 0; i < finder->sites->count; i++) {
        const struct report_site *site = &finder->report->sites.items[i];
        struct place *place = &places.items[finder->sites->items[i].site_group];
        add_history(place, &finder->sites->items[i].age_buckets);
        if (!place->grower.site ||
            site->bytes_at_work_end.value > place->grower.site->bytes_at_work_end.value)
            place->grower.site = site;
        blocks[finder->sites->items[i].site_group] += site->blocks_at_work_end.value;
    }
    for (size_t i = 0; i < places.count; i++)
        places.items[i].has_few_blocks = blocks[i] <= FEW_BLOCKS;
    return places;
}

static struct places places_of_host(struct region *region, const struct lines *lines,
                                    bool of_files) {
    struct places places = {0};
    for (size_t i = 0; i < lines->count; i++) {
        if (lines->items[i].is_file != of_files)
            continue;
        struct place *place = LIST_ADD(region, &places);
        add_history(place, &lines->items[i].age_buckets);
        place->grower.line = &lines->items[i];
    }
    return places;
}

static void add_rest(struct region *region, struct places *places, struct series total,
                     enum grower_kind kind) {
    for (size_t place = 0; place < places->count; place++)
        for (size_t i = 0; i < LEDGER_PROGRESS_POINTS; i++)
            total.bytes[i] = excess(total.bytes[i], places->items[place].history.bytes[i]);
    *LIST_ADD(region, places) = (struct place){
        .history = total, .last_taken = UINT64_MAX, .has_few_blocks = kind == GROWER_TVM};
}

// It has stopped allocating and gone on freeing, as when other code takes over its window.
static bool is_handing_over(const struct finder *finder, const struct place *place,
                            struct series_span span) {
    const struct ledger_contents *ledger = finder->ledger;
    const uint64_t *bytes = place->history.bytes;
    size_t falls = 0;
    for (size_t i = span.first + (span.end - span.first) / 2; i + 1 < span.end; i++)
        falls += bytes[i + 1] < bytes[i] &&
                 excess(ledger->progress[i].calls, ledger->totals.first_call) > place->last_taken;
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

// Places that grow too little to count alone may count together.
static struct grower find_among(const struct finder *finder, struct places places,
                                const struct series *total, struct series_span span,
                                enum grower_kind kind) {
    struct series handed_over = {0};
    for (size_t i = 0; i < places.count; i++)
        if (is_handing_over(finder, &places.items[i], span))
            series_add(&handed_over, &places.items[i].history);
    struct series together = {0};
    struct grower largest = {0};
    struct grower alone = {0};
    for (size_t i = 0; i < places.count; i++) {
        const struct place *place = &places.items[i];
        struct grower grower = place->grower;
        struct series_limits min = limits[kind];
        min.at_any_pace = place->has_few_blocks;
        grower.rise = series_find_rise(&place->history, span,
                                       (struct series_limits){1, 1, 1, min.at_any_pace});
        if (!grower.rise.bytes || is_handing_over(finder, place, span))
            continue;
        series_add(&together, &place->history);
        largest = grower.rise.bytes > largest.rise.bytes ? grower : largest;
        if (!series_find_rise(&place->history, span, min).bytes)
            continue;
        grower.rise = net_rise(place->history, &handed_over, total, span, min);
        alone = grower.rise.bytes > alone.rise.bytes ? grower : alone;
    }
    largest.rise = net_rise(together, &handed_over, total, span, limits[kind]);
    return alone.rise.bytes ? alone : largest;
}

// The place that had the largest part in a rise, if that was a good part of it.
static struct grower blame(struct places places, struct series_rise rise) {
    struct grower found = {0};
    uint64_t max = rise.bytes / 4;
    for (size_t i = 0; i < places.count; i++) {
        const uint64_t *bytes = places.items[i].history.bytes;
        if (excess(bytes[rise.to], bytes[rise.from]) > max) {
            max = bytes[rise.to] - bytes[rise.from];
            found = places.items[i].grower;
        }
    }
    found.rise = rise;
    return found;
}

// A block that is freed before its successor is made leaves its site no history.
static void blame_replaced_block(const struct finder *finder, struct places places,
                                 struct grower *grower) {
    const struct ledger_contents *ledger = finder->ledger;
    uint64_t since = excess(ledger->progress[grower->rise.from].calls, ledger->totals.first_call);
    uint64_t max = grower->rise.bytes / 2;
    for (size_t i = 0; i < places.count; i++) {
        const struct place *place = &places.items[i];
        uint64_t bytes = place->grower.site   ? place->grower.site->bytes_at_work_end.value
                         : place->grower.line ? place->grower.line->bytes
                                              : 0;
        bytes = excess(bytes, place->history.bytes[grower->rise.to]);
        if (place->last_taken >= since && bytes > max) {
            max = bytes;
            grower->site = place->grower.site;
            grower->line = place->grower.line;
        }
    }
}

static struct grower find_in_total(struct region *region, const struct finder *finder,
                                   struct places places, struct series total,
                                   struct series_span span, enum grower_kind kind) {
    add_rest(region, &places, total, kind);
    struct grower grower = find_among(finder, places, &total, span, kind);
    if (grower.rise.bytes && !grower.site && !grower.line)
        blame_replaced_block(finder, places, &grower);
    return grower;
}

// A constant is added, so that it stays positive.
static struct series less_held(const struct ledger_contents *ledger, struct series series) {
    struct series held = SERIES_OF(ledger, held);
    uint64_t max = 0;
    for (size_t i = 0; i < LEDGER_PROGRESS_POINTS; i++)
        max = max_u64(max, held.bytes[i]);
    for (size_t i = 0; i < LEDGER_PROGRESS_POINTS; i++)
        series.bytes[i] = report_capped_sum(series.bytes[i], max - held.bytes[i]);
    return series;
}

// An older ledger, or gVisor, does not divide the RSS.
static bool has_anonymous(const struct ledger_contents *ledger) {
    return SERIES_OF(ledger, anonymous).bytes[0];
}

static struct series rss_of(const struct ledger_contents *ledger) {
    return has_anonymous(ledger) ? SERIES_OF(ledger, anonymous) : SERIES_OF(ledger, rss);
}

uint64_t growers_creep(const struct ledger_contents *ledger) {
    struct series beyond = less_held(ledger, rss_of(ledger));
    struct series_span all = {0, min_u64(ledger->progress_count, LEDGER_PROGRESS_POINTS)};
    return min_u64(series_jitter(&beyond, all), MAX_CREEP / CREEP_RATIO) * CREEP_RATIO;
}

// Where the host is recorded, its lines show all but smooth growth better.
static struct series_limits limits_of_rss(const struct finder *finder, struct series_span span) {
    uint64_t creep =
        report_has_hook(finder->report, "host") ? MAX_CREEP : growers_creep(finder->ledger);
    struct series_limits min = limits[GROWER_RSS];
    bool has_warmed_up = span.end - span.first >= SERIES_ENOUGH_POINTS;
    min.any = max_u64(min.any, creep);
    min.steady = has_warmed_up ? max_u64(min.steady, creep) : min.any;
    return min;
}

// Pages of TVM's that are written for the first time, as in a KV cache, take no new address space.
static bool may_be_touched(const struct ledger_contents *ledger, struct series_rise rise) {
    struct series data = less_held(ledger, SERIES_OF(ledger, data));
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

// Beyond what TVM holds.
static struct series_rise rise_of_rss(const struct finder *finder, struct series_span span) {
    const struct ledger_contents *ledger = finder->ledger;
    struct series rss = rss_of(ledger);
    struct series beyond = less_held(ledger, rss);
    struct series_rise rise = series_find_rise(&beyond, span, limits_of_rss(finder, span));
    return has_risen_with(&rss, rise) && !may_be_touched(ledger, rise) &&
                   !may_be_freed(ledger, span, rise)
               ? rise
               : (struct series_rise){0};
}

static struct grower find(struct region *region, const struct finder *finder,
                          const struct lines *lines, struct series_span span,
                          enum grower_kind kind) {
    const struct ledger_contents *ledger = finder->ledger;
    if (kind == GROWER_TVM)
        return find_in_total(region, finder, places_of_tvm(region, finder),
                             SERIES_OF(ledger, in_use), span, kind);
    struct places places = places_of_host(region, lines, kind == GROWER_SHARED);
    if (kind == GROWER_HOST)
        return find_in_total(region, finder, places, SERIES_OF(ledger, host_in_use), span, kind);
    if (kind == GROWER_RSS)
        return blame(places, rise_of_rss(finder, span));
    struct series total = kind == GROWER_POOL ? SERIES_OF(ledger, idle) : SERIES_OF(ledger, shared);
    struct series_rise rise = series_find_rise(&total, span, limits[kind]);
    return kind == GROWER_POOL ? (struct grower){.rise = rise} : blame(places, rise);
}

struct grower growers_find(const struct finder *finder, const struct lines *lines,
                           struct series_span span, enum grower_kind kind) {
    OWNED_REGION region = {0};
    struct grower grower = find(&region, finder, lines, span, kind);
    grower.kind = kind;
    return grower;
}

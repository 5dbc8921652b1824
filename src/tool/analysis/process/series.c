// A rise does not count if the figure has made a similar one before and then come down:
//
//     level               level               rising              rising
//       ________             /|  /|   /                 __/                  __
//      /                  /|/ | / |  /            /|___/                 ___|
//     /                  / |  |/  | /         ___/                   ___|
#include "tool/analysis/process/series.h"

#include "tool/model/report.h"

enum {
    MIN_STEPS = 3, // of a steady rise
    PATIENCE = 2,  // times the last pause between two steps
};

static size_t length_of(struct series_span span) {
    return span.end - span.first;
}

static size_t quarter_of(struct series_span span, size_t quarters) {
    return span.first + (length_of(span) - 1) * quarters / 4;
}

static struct series floor_of(const struct series *series, struct series_span span) {
    struct series floor = *series;
    for (size_t i = span.end - 1; i > span.first; i--)
        floor.bytes[i - 1] = min_u64(floor.bytes[i - 1], floor.bytes[i]);
    return floor;
}

static struct series_rise rise_of(const struct series *floor, size_t from, size_t to) {
    return (struct series_rise){
        .bytes = floor->bytes[to] - floor->bytes[from], .from = from, .to = to};
}

uint64_t series_largest_fall(const struct series *series, struct series_span span) {
    uint64_t highest = 0;
    uint64_t fall = 0;
    for (size_t i = span.first; i < span.end; i++) {
        highest = max_u64(highest, series->bytes[i]);
        fall = max_u64(fall, highest - series->bytes[i]);
    }
    return fall;
}

uint64_t series_largest_rise(const struct series *series, struct series_span span) {
    uint64_t lowest = UINT64_MAX;
    uint64_t rise = 0;
    for (size_t i = span.first; i < span.end; i++) {
        lowest = min_u64(lowest, series->bytes[i]);
        rise = max_u64(rise, series->bytes[i] - lowest);
    }
    return rise;
}

uint64_t series_jitter(const struct series *series, struct series_span span) {
    uint64_t jitter = 0;
    for (size_t i = span.first + 1; i < span.end; i++) {
        uint64_t fall = excess(series->bytes[i - 1], series->bytes[i]);
        size_t as_large = 0;
        for (size_t j = span.first + 1; j < span.end; j++)
            as_large += excess(series->bytes[j - 1], series->bytes[j]) >= fall;
        if (as_large > length_of(span) / 4)
            jitter = max_u64(jitter, fall);
    }
    return jitter;
}

// Did it go up by `height`, stay there for `length` points, and come down by as much?
static bool has_hump(const struct series *series, struct series_span span, uint64_t height,
                     size_t length) {
    uint64_t before = UINT64_MAX;
    for (size_t start = span.first + 1; start + length < span.end; start++) {
        before = min_u64(before, series->bytes[start - 1]);
        uint64_t top = UINT64_MAX;
        uint64_t after = UINT64_MAX;
        for (size_t i = start; i < start + length; i++)
            top = min_u64(top, series->bytes[i]);
        for (size_t i = start + length; i < span.end; i++)
            after = min_u64(after, series->bytes[i]);
        if (excess(top, max_u64(before, after)) > height)
            return true;
    }
    return false;
}

// A rise is excused if the figure has fallen by half of it, in an earlier hump. That hump must be a
// quarter as high as the rise, and last half as long as the upper half of the rise.
static bool is_excused(const struct series *series, const struct series *floor,
                       struct series_span span, struct series_rise rise) {
    size_t length = 0;
    while (floor->bytes[rise.to - length] > floor->bytes[rise.from] + rise.bytes / 2)
        length++;
    return series_largest_fall(series, span) >= rise.bytes / 2 &&
           has_hump(series, span, rise.bytes / 4, max_u64(length / 2, 1));
}

static size_t count_steps(const struct series *floor, struct series_rise rise) {
    size_t steps = 0;
    for (size_t i = rise.from; i < rise.to; i++)
        steps += floor->bytes[i + 1] > floor->bytes[i];
    return steps;
}

// Did a rise of one or two steps only return the figure to its usual earlier level?
static bool ends_dip(const struct series *series, const struct series *floor,
                     struct series_span span, struct series_rise rise) {
    size_t high = 0;
    for (size_t i = span.first; i < rise.from; i++)
        high += series->bytes[i] >= floor->bytes[rise.to] - rise.bytes / 4;
    return count_steps(floor, rise) < MIN_STEPS && high > (rise.from - span.first) / 2;
}

// A floor that rises in rare steps counts as rising until the next step is overdue.
static bool awaits_step(const struct series *floor, struct series_span span,
                        struct series_rise rise) {
    size_t top = rise.to;
    while (floor->bytes[top - 1] > floor->bytes[rise.to] - rise.bytes / 4 - 1 &&
           top > rise.from + 1)
        top--;
    size_t pause = 1;
    while (top - pause > span.first &&
           floor->bytes[top - 1] - floor->bytes[top - 1 - pause] <= rise.bytes / 8)
        pause++;
    return rise.to - top < PATIENCE * pause;
}

// Did the floor rise in each of the last three quarters, by more than the figure's swings explain?
static bool rises_throughout(const struct series *series, const struct series *floor,
                             struct series_span span, struct series_rise late) {
    uint64_t second = rise_of(floor, quarter_of(span, 1), late.from).bytes;
    uint64_t third = rise_of(floor, late.from, quarter_of(span, 3)).bytes;
    uint64_t fourth = late.bytes - third;
    uint64_t min = min_u64(second, min_u64(third, fourth));
    return min > (second + late.bytes) / 8 &&
           second + third > series_largest_fall(series, span) / 2;
}

static struct series_rise find_late_rise(const struct series *series, struct series_span span,
                                         struct series_limits limits) {
    struct series floor = floor_of(series, span);
    struct series_rise late = rise_of(&floor, quarter_of(span, 2), series_last_point(span));
    uint64_t early = rise_of(&floor, span.first + length_of(span) / 8, late.from).bytes;
    uint64_t last = rise_of(&floor, quarter_of(span, 3), late.to).bytes;
    size_t steps = count_steps(&floor, late);
    bool is_smooth = steps * 8 >= (late.to - late.from) * 7;
    bool is_steady = late.bytes >= (is_smooth ? limits.smooth : limits.steady) &&
                     (limits.at_any_pace || late.bytes > early / 4 * 3) && last > late.bytes / 8 &&
                     steps >= MIN_STEPS;
    bool counts = is_steady || last >= limits.any ||
                  (late.bytes >= limits.any && awaits_step(&floor, span, late));
    bool is_above_noise = counts && late.bytes / 2 >= series_jitter(series, span) &&
                          !ends_dip(series, &floor, span, late);
    return is_above_noise && (rises_throughout(series, &floor, span, late) ||
                              !is_excused(series, &floor, span, late))
               ? late
               : (struct series_rise){0};
}

// Finds a climb that lasted for much of the work, and was freed at once in the second half.
static struct series_rise find_released_rise(const struct series *series, struct series_span span,
                                             struct series_limits limits) {
    size_t top = span.first;
    for (size_t i = span.first; i < span.end; i++)
        top = series->bytes[i] > series->bytes[top] ? i : top;
    struct series_span climb = {span.first, top + 1};
    if (top <= quarter_of(span, 2) + 1)
        return (struct series_rise){0};
    struct series floor = floor_of(series, climb);
    struct series_rise rise = rise_of(&floor, span.first, top);
    if (!rise.bytes || series->bytes[top] - series->bytes[span.end - 1] < rise.bytes / 2)
        return (struct series_rise){0};
    while (floor.bytes[rise.from + 1] - floor.bytes[span.first] <= rise.bytes / 16)
        rise.from++;
    rise.was_released = true;
    bool is_long =
        top - rise.from > length_of(span) / 3 && count_steps(&floor, rise) > length_of(span) / 8;
    return is_long && rise.bytes >= limits.steady && !is_excused(series, &floor, climb, rise)
               ? rise
               : (struct series_rise){0};
}

// A loop keeps its previous result while it makes the next, so measure from the second call.
static struct series_rise find_brief_rise(const struct series *series, struct series_span span,
                                          struct series_limits limits) {
    struct series floor = floor_of(series, span);
    size_t from = span.first ? span.first : length_of(span) > 2;
    struct series_rise rise = rise_of(&floor, from, span.end - 1);
    return rise.bytes >= limits.steady &&
                   !is_excused(series, &floor, (struct series_span){0, span.end}, rise)
               ? rise
               : (struct series_rise){0};
}

struct series_rise series_find_rise(const struct series *series, struct series_span span,
                                    struct series_limits limits) {
    if (length_of(span) < 2)
        return (struct series_rise){0};
    if (length_of(span) < SERIES_ENOUGH_POINTS)
        return find_brief_rise(series, span, limits);
    struct series_rise rise = find_late_rise(series, span, limits);
    return rise.bytes ? rise : find_released_rise(series, span, limits);
}

void series_add(struct series *sum, const struct series *series) {
    for (size_t i = 0; i < LEDGER_PROGRESS_POINTS; i++)
        sum->bytes[i] = report_capped_sum(sum->bytes[i], series->bytes[i]);
}

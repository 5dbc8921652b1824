// Summaries, ratios and the verdict.
#include "cli/ab/result.h"

#include "report/model/buffer.h"
#include "report/model/shell.h"
#include "report/model/str.h"

#include <math.h>

#define NO_DIFFERENCE "no measurable difference"

struct lineup {
    const struct variant *variants, *end, *baseline;
};

static double median_of(const struct variant *variant, enum metric metric) {
    return statistics_summarize(variant->values[metric], variant->runs).median;
}

// Below a millisecond and a MiB, one start of a process differs from the next by itself.
static int compare(const struct variant *a, const struct variant *b, enum metric metric) {
    return statistics_compare(a->values[metric], b->values[metric], a->runs,
                              metric == METRIC_RSS ? (double)MIB : 1e-3);
}

static struct measure measure_of(const struct variant *variant, const struct variant *baseline,
                                 enum metric metric) {
    if (variant->failure || (metric == METRIC_HELD_RATIO && !variant->recorded))
        return (struct measure){.known = false};
    struct summary summary = statistics_summarize(variant->values[metric], variant->runs);
    double base = median_of(baseline, metric);
    return (struct measure){
        .known = true, .summary = summary, .ratio = base > 0 ? summary.median / base : NAN};
}

// The lowest variant, if it is measurably lower than every other.
static const char *winner(const struct lineup *lineup, enum metric metric) {
    for (const struct variant *variant = lineup->variants; variant < lineup->end; variant++) {
        size_t beaten = 0;
        bool best = !variant->failure;
        for (const struct variant *other = lineup->variants; best && other < lineup->end; other++) {
            if (other != variant && !other->failure) {
                best = compare(variant, other, metric) < 0;
                beaten++;
            }
        }
        if (best && beaten)
            return variant->name;
    }
    return NULL;
}

static void print_difference(FILE *out, const struct variant *variant,
                             const struct variant *baseline, enum metric metric) {
    int order = compare(variant, baseline, metric);
    double ratio = median_of(variant, metric) / median_of(baseline, metric);
    if (!order)
        fprintf(out, NO_DIFFERENCE " in %s", metric == METRIC_RSS ? "peak RSS" : "time");
    else if (metric == METRIC_RSS)
        fprintf(out, "%.2f times %s peak RSS", order < 0 ? 1 / ratio : ratio,
                order < 0 ? "less" : "more");
    else
        fprintf(out, "%.2f times %s", order < 0 ? 1 / ratio : ratio,
                order < 0 ? "faster" : "slower");
}

static char *judge(const struct variant *variant, const struct variant *baseline) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    fprintf(out, "%s against %s: ", variant->name, baseline->name);
    if (variant->runs < STATISTICS_LEAST_RUNS) {
        fprintf(out, NO_DIFFERENCE ", since it takes %d runs to tell one", STATISTICS_LEAST_RUNS);
    } else if (!compare(variant, baseline, METRIC_WALL) &&
               !compare(variant, baseline, METRIC_RSS)) {
        fputs(NO_DIFFERENCE, out);
    } else {
        print_difference(out, variant, baseline, METRIC_RSS);
        fputs(", ", out);
        print_difference(out, variant, baseline, METRIC_WALL);
    }
    return buffer_take(&buffer);
}

static struct texts compare_all(struct region *region, const struct lineup *lineup) {
    struct texts lines = {0};
    for (const struct variant *variant = lineup->variants; variant < lineup->end; variant++) {
        if (variant->failure || variant == lineup->baseline)
            continue;
        OWNED_TEXT *line = judge(variant, lineup->baseline);
        *LIST_ADD(region, &lines) = region_text(region, line);
    }
    if (!lines.count)
        *LIST_ADD(region, &lines) = "nothing to compare: fewer than two variants ran";
    return lines;
}

struct result result_build(struct region *region, const struct variant *variants, size_t count,
                           char **command, unsigned runs) {
    struct lineup lineup = {.variants = variants, .end = variants + count, .baseline = variants};
    while (lineup.baseline < lineup.end && lineup.baseline->failure)
        lineup.baseline++;
    OWNED_TEXT *line = shell_command(command);
    struct result result = {.command = region_text(region, line),
                            .runs = runs,
                            .comparisons = compare_all(region, &lineup),
                            .baseline = lineup.baseline < lineup.end ? lineup.baseline->name : NULL,
                            .fastest = winner(&lineup, METRIC_WALL),
                            .smallest = winner(&lineup, METRIC_RSS)};
    bool idle_shim = false;
    for (const struct variant *variant = variants; variant < lineup.end; variant++) {
        struct outcome *outcome = LIST_ADD(region, &result.outcomes);
        outcome->variant = variant;
        outcome->name = region_text(region, variant->name);
        for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
            outcome->measures[metric] = measure_of(variant, lineup.baseline, metric);
        idle_shim |= variant->shim && !variant->failure && !variant->recorded;
    }
    if (idle_shim)
        *LIST_ADD(region, &result.warnings) = "the program made no TVM allocation on the CPU, so "
                                              "tvmem's allocators had nothing to do";
    return result;
}

// Summarizes each variant, compares it with the baseline, and looks for winners.
#include "tool/commands/ab/result.h"

#include "common/base/command.h"
#include "tool/commands/ab/verdict.h"
#include "tool/commands/ab/warnings.h"
#include "tool/model/buffer.h"
#include "tool/model/shell.h"
#include "tool/model/str.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// The metrics that get a verdict. The kernel counts resident pages in batches, and a lead under a
// millisecond or a MiB is no reason to choose an allocator.
static const struct {
    bool judged, disturbable;
    double resolution, least_lead;
} rules[METRIC_COUNT] = {
    [METRIC_WALL] = {.judged = true, .disturbable = true, .resolution = 1e-5, .least_lead = 1e-3},
    [METRIC_RSS] = {.judged = true, .resolution = 64 * KIB, .least_lead = MIB},
    [METRIC_STEADY_RSS] = {.judged = true, .resolution = 64 * KIB, .least_lead = MIB},
    [METRIC_DEVICE_HELD] = {.judged = true, .resolution = 1, .least_lead = MIB}};

struct lineup {
    const struct variant *variants, *end;
    const struct variant *baseline; // NULL if all have failed
    double risk;
};

static bool is_known(const struct variant *variant, enum metric metric) {
    if (variant->failure)
        return false;
    if (metric == METRIC_STEADY_RSS)
        return !variant->gaps[GAP_UNWATCHED] && !variant->gaps[GAP_TOO_SHORT];
    if (metric == METRIC_DEVICE_HELD)
        return variant->device_runs == variant->runs;
    return metric != METRIC_HELD_RATIO || variant->recorded;
}

static double median_of(const struct variant *variant, enum metric metric) {
    return statistics_summarize(variant->values[metric], variant->runs).median;
}

// A variant that has not failed has run in every round.
static struct pairs pair_up(const struct variant *variant, const struct variant *baseline,
                            enum metric metric) {
    return (struct pairs){.values = variant->values[metric],
                          .baseline = baseline->values[metric],
                          .count = variant->runs,
                          .resolution = rules[metric].resolution,
                          .disturbable = rules[metric].disturbable};
}

static struct measure measure_of(const struct lineup *lineup, const struct variant *variant,
                                 enum metric metric) {
    if (!is_known(variant, metric))
        return (struct measure){.known = false};
    const struct variant *baseline = lineup->baseline;
    bool has_base = baseline && is_known(baseline, metric);
    struct measure measure = {.known = true,
                              .summary =
                                  statistics_summarize(variant->values[metric], variant->runs),
                              .compared = rules[metric].judged && has_base && variant != baseline};
    double base = has_base ? median_of(baseline, metric) : 0;
    measure.ratio = base > 0 ? measure.summary.median / base : NAN;
    if (!measure.compared)
        return measure;
    struct pairs pairs = pair_up(variant, baseline, metric);
    measure.paired = statistics_compare(&pairs, lineup->risk);
    if (measure.paired.verdict == VERDICT_INCONCLUSIVE)
        measure.runs_needed = statistics_runs_needed(&pairs, lineup->risk);
    return measure;
}

static bool beats(const struct lineup *lineup, const struct variant *variant,
                  const struct variant *other, enum metric metric) {
    if (!is_known(other, metric))
        return false;
    struct pairs pairs = pair_up(variant, other, metric);
    struct comparison paired = statistics_compare(&pairs, lineup->risk);
    return paired.verdict == VERDICT_LOWER && paired.ratio * STATISTICS_MARGIN <= 1 &&
           median_of(other, metric) * (1 - paired.ratio) >= rules[metric].least_lead;
}

// The variant that beats every other, or NULL.
static const char *winner(const struct lineup *lineup, enum metric metric) {
    for (const struct variant *variant = lineup->variants; variant < lineup->end; variant++) {
        size_t beaten = 0;
        bool best = is_known(variant, metric);
        for (const struct variant *other = lineup->variants; best && other < lineup->end; other++) {
            if (other != variant && !other->failure) {
                best = beats(lineup, variant, other, metric);
                beaten++;
            }
        }
        if (best && beaten)
            return variant->name;
    }
    return NULL;
}

static struct lineup line_up(const struct variant *variants, size_t count) {
    struct lineup lineup = {.variants = variants, .end = variants + count};
    size_t comparisons = 0;
    for (const struct variant *variant = variants; variant < lineup.end; variant++) {
        if (!variant->failure && lineup.baseline)
            comparisons++;
        else if (!variant->failure)
            lineup.baseline = variant;
    }
    lineup.risk = statistics_risk(comparisons);
    return lineup;
}

static char *describe_command(char **command) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    size_t size = 0;
    for (char **word = command; *word; word++)
        size += fwrite(*word, 1, strlen(*word) + 1, out);
    OWNED_TEXT *words = buffer_take(&buffer);
    bool is_full = options_is_word(str_or(getenv("TVMEM_COMMAND"), ""), "full");
    return shell_command(words, is_full ? size : command_shorten(words, size));
}

struct result result_build(struct region *region, const struct variant *variants, size_t count,
                           char **command, unsigned runs) {
    struct lineup lineup = line_up(variants, count);
    OWNED_TEXT *line = describe_command(command);
    struct result result = {.command = region_text(region, line),
                            .runs = runs,
                            .confidence = 1 - lineup.risk,
                            .baseline = lineup.baseline ? lineup.baseline->name : NULL,
                            .fastest = winner(&lineup, METRIC_WALL),
                            .smallest = winner(&lineup, METRIC_RSS),
                            .smallest_steady = winner(&lineup, METRIC_STEADY_RSS),
                            .smallest_on_devices = winner(&lineup, METRIC_DEVICE_HELD)};
    for (const struct variant *variant = variants; variant < lineup.end; variant++) {
        struct outcome *outcome = LIST_ADD(region, &result.outcomes);
        outcome->variant = variant;
        outcome->name = region_text(region, variant->name);
        for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
            outcome->measures[metric] = measure_of(&lineup, variant, metric);
        if (!outcome_is_compared(outcome))
            continue;
        OWNED_TEXT *sentence = verdict_sentence(outcome, result.baseline);
        *LIST_ADD(region, &result.comparisons) = region_text(region, sentence);
    }
    if (!result.comparisons.count)
        *LIST_ADD(region, &result.comparisons) = RESULT_NOTHING_TO_COMPARE;
    result.warnings = warnings_find(region, &result.outcomes);
    return result;
}

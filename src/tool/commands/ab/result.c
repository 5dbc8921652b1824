// Summarizes each variant and compares it with the baseline, picks the winners, and puts the
// verdicts and warnings into words.
#include "tool/commands/ab/result.h"

#include "common/base/command.h"
#include "tool/model/shell.h"
#include "tool/model/str.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

// The kernel counts resident pages in batches, which limits the resolution of the RSS.
static const struct {
    bool has_verdict;  // the metric gets a verdict
    bool disturbable;  // as in struct pairs
    double resolution; // as in struct pairs
    double min_lead;   // a smaller lead is no reason to choose an allocator
} rules[METRIC_COUNT] = {
    [METRIC_WALL] = {.has_verdict = true,
                     .disturbable = true,
                     .resolution = 1e-5,
                     .min_lead = 1e-3},
    [METRIC_RSS] = {.has_verdict = true, .resolution = 64 * KIB, .min_lead = MIB},
    [METRIC_STEADY_RSS] = {.has_verdict = true, .resolution = 64 * KIB, .min_lead = MIB},
    [METRIC_DEVICE_HELD] = {.has_verdict = true, .resolution = 1, .min_lead = MIB}};

// The variants under comparison.
struct lineup {
    const struct variant *variants, *end;
    const struct variant *baseline; // NULL if all have failed
    double risk;                    // for each confidence interval
};

static bool is_known(const struct variant *variant, enum metric metric) {
    if (variant->failure)
        return false;
    if (metric == METRIC_STEADY_RSS)
        return !variant->caveats[CAVEAT_UNWATCHED] && !variant->caveats[CAVEAT_TOO_SHORT];
    if (metric == METRIC_DEVICE_HELD)
        return variant->device_runs == variant->runs;
    return metric != METRIC_HELD_RATIO || variant->recorded;
}

static double median_of(const struct variant *variant, enum metric metric) {
    return statistics_summarize(variant->values[metric], variant->runs).median;
}

// Neither variant may have failed, so both have a value for every round.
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
    struct measure measure = {
        .known = true,
        .summary = statistics_summarize(variant->values[metric], variant->runs),
        .compared = rules[metric].has_verdict && has_base && variant != baseline};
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
           median_of(other, metric) * (1 - paired.ratio) >= rules[metric].min_lead;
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

#define NO_DIFFERENCE "no measurable difference"

static const struct {
    const char *name, *lower, *higher;
} words[METRIC_COUNT] = {[METRIC_WALL] = {"time", "faster", "slower"},
                         [METRIC_RSS] = {"peak RSS", "less peak RSS", "more peak RSS"},
                         [METRIC_STEADY_RSS] = {"steady RSS", "less steady RSS", "more steady RSS"},
                         [METRIC_DEVICE_HELD] = {"bytes held on devices", "less held on devices",
                                                 "more held on devices"}};

// The clause names its metric, so that it can stand alone or in a sentence.
static void print_clause(FILE *out, const struct measure *measure, enum metric metric) {
    const struct comparison *paired = &measure->paired;
    if (paired->verdict == VERDICT_LOWER)
        fprintf(out, "%.2f times %s", 1 / paired->ratio, words[metric].lower);
    else if (paired->verdict == VERDICT_HIGHER)
        fprintf(out, "%.2f times %s", paired->ratio, words[metric].higher);
    else
        fprintf(out, "%s in %s", paired->verdict == VERDICT_LEVEL ? NO_DIFFERENCE : "inconclusive",
                words[metric].name);
    fprintf(out, ": ratio %.3f", paired->ratio);
    if (!isnan(paired->low))
        fprintf(out, " (%.3f to %.3f)", paired->low, paired->high);
    if (measure->runs_needed > STATISTICS_MAX_RUNS)
        fprintf(out, ", and it would take over %d runs to tell", STATISTICS_MAX_RUNS);
    else if (measure->runs_needed && isnan(paired->low))
        fprintf(out, ", and it takes at least %zu runs to tell", measure->runs_needed);
    else if (measure->runs_needed)
        fprintf(out, ", and about %zu runs would tell", measure->runs_needed);
}

char *result_describe(const struct measure *measure, enum metric metric) {
    struct buffer buffer;
    print_clause(buffer_open(&buffer), measure, metric);
    return buffer_take(&buffer);
}

static bool is_level(const struct outcome *outcome) {
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        const struct measure *measure = &outcome->measures[metric];
        if (measure->compared && measure->paired.verdict != VERDICT_LEVEL)
            return false;
    }
    return true;
}

// The clauses of all compared metrics, on one line.
static char *describe_outcome(const struct outcome *outcome, const char *baseline) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    fprintf(out, "%s against %s", outcome->name, baseline);
    if (is_level(outcome)) {
        fputs(": " NO_DIFFERENCE, out);
        return buffer_take(&buffer);
    }
    const char *separator = ": ";
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (!outcome->measures[metric].compared)
            continue;
        fputs(separator, out);
        print_clause(out, &outcome->measures[metric], metric);
        separator = "; ";
    }
    return buffer_take(&buffer);
}

// In a shorter run, the few milliseconds of starting a process exceed STATISTICS_MARGIN.
#define SHORT_RUN_SECONDS 0.1

static const char *const caveat_texts[CAVEAT_COUNT] = {
    [CAVEAT_UNWATCHED] = "a run could not be watched through /proc, so its peak RSS is that of its "
                         "largest process alone, and there is no steady RSS",
    [CAVEAT_TOO_SHORT] =
        "a run was too short for the watch, so there is no steady RSS, and the peak "
        "RSS may leave out processes",
    [CAVEAT_OUTLIVED] =
        "a process outlived the command; what it did afterwards is not counted, and "
        "may have disturbed later runs",
    [CAVEAT_PEAK] = "the processes' memory changed faster than the watch could follow, so the peak "
                    "RSS may be too low",
    [CAVEAT_STEADY] =
        "shared pages could not be counted often enough, so the steady RSS may be too "
        "low"};

// Adds one warning that names all the variants with this caveat, if there are any.
static void add_caveat(struct region *region, struct texts *warnings, const struct result *result,
                       enum caveat caveat) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    size_t named = 0;
    for (size_t i = 0; i < result->outcomes.count; i++) {
        const struct outcome *outcome = &result->outcomes.items[i];
        if (!outcome->variant->failure && outcome->variant->caveats[caveat])
            fprintf(out, "%s%s", named++ ? ", " : "", outcome->name);
    }
    fprintf(out, ": %s", caveat_texts[caveat]);
    OWNED_TEXT *warning = buffer_take(&buffer);
    if (named)
        *LIST_ADD(region, warnings) = region_text(region, warning);
}

static struct texts find_warnings(struct region *region, const struct result *result) {
    bool recorded_nothing = false;
    bool is_short = false;
    for (size_t i = 0; i < result->outcomes.count; i++) {
        const struct outcome *outcome = &result->outcomes.items[i];
        if (outcome->variant->failure)
            continue;
        recorded_nothing |= outcome->variant->uses_tvmem && !outcome->variant->recorded;
        is_short |= outcome->measures[METRIC_WALL].summary.median < SHORT_RUN_SECONDS;
    }
    struct texts warnings = {0};
    if (recorded_nothing)
        *LIST_ADD(region, &warnings) = "the program made no TVM allocation, so "
                                       "tvmem's allocators had nothing to do";
    if (is_short)
        *LIST_ADD(region, &warnings) = "the program is so short that starting it, and loading a "
                                       "preloaded library, weigh on its time";
    for (enum caveat caveat = 0; caveat < CAVEAT_COUNT; caveat++)
        add_caveat(region, &warnings, result, caveat);
    return warnings;
}

// Only TVMEM_COMMAND=full keeps the arguments, since they can hold secrets.
static char *describe_command(char **command) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    size_t size = 0;
    for (char **word = command; *word; word++)
        size += fwrite(*word, 1, strlen(*word) + 1, out);
    OWNED_TEXT *joined = buffer_take(&buffer);
    bool is_full = options_is_word(str_or(getenv("TVMEM_COMMAND"), ""), "full");
    return shell_command(joined, is_full ? size : command_shorten(joined, size));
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
        if (!result_is_compared(outcome))
            continue;
        OWNED_TEXT *sentence = describe_outcome(outcome, result.baseline);
        *LIST_ADD(region, &result.comparisons) = region_text(region, sentence);
    }
    if (!result.comparisons.count)
        *LIST_ADD(region, &result.comparisons) = RESULT_NOTHING_TO_COMPARE;
    result.warnings = find_warnings(region, &result);
    return result;
}

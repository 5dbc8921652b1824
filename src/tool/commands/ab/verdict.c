// Each clause names its metric, so that it can stand alone or in a sentence.
#include "tool/commands/ab/verdict.h"

#include "tool/model/buffer.h"

#include <math.h>

#define NO_DIFFERENCE "no measurable difference"

static const struct {
    const char *name, *lower, *higher;
} words[METRIC_COUNT] = {[METRIC_WALL] = {"time", "faster", "slower"},
                         [METRIC_RSS] = {"peak RSS", "less peak RSS", "more peak RSS"},
                         [METRIC_STEADY_RSS] = {"steady RSS", "less steady RSS", "more steady RSS"},
                         [METRIC_DEVICE_HELD] = {"bytes held on devices", "less held on devices",
                                                 "more held on devices"}};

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
    if (measure->runs_needed > STATISTICS_MOST_RUNS)
        fprintf(out, ", and it would take over %d runs to tell", STATISTICS_MOST_RUNS);
    else if (measure->runs_needed && isnan(paired->low))
        fprintf(out, ", and it takes at least %zu runs to tell", measure->runs_needed);
    else if (measure->runs_needed)
        fprintf(out, ", and about %zu runs would tell", measure->runs_needed);
}

char *verdict_clause(const struct measure *measure, enum metric metric) {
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

char *verdict_sentence(const struct outcome *outcome, const char *baseline) {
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

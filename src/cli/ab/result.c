// Summaries, ratios and the verdict.
#include "cli/ab/result.h"

#include "cli/ab/statistics.h"
#include "report/names.h"

#define NO_DIFFERENCE "no measurable difference"

const char *const metric_keys[METRIC_COUNT] = {"wall_seconds", "cpu_seconds", "page_faults",
                                               "peak_rss_bytes", "held_over_in_use"};

struct field {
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

static json_t *summarize(const struct variant *variant, const struct variant *baseline,
                         enum metric metric) {
    struct summary summary = statistics_summarize(variant->values[metric], variant->runs);
    double base = median_of(baseline, metric);
    json_t *values = json_array();
    for (size_t i = 0; i < variant->runs; i++)
        json_array_append_new(values, json_real(variant->values[metric][i]));
    return json_pack("{s:f, s:f, s:f, s:o, s:o}", "median", summary.median, "min", summary.least,
                     "max", summary.most, "ratio",
                     base > 0 ? json_real(summary.median / base) : json_null(), "values", values);
}

static json_t *describe(const struct variant *variant, const struct variant *baseline) {
    json_t *row = json_object();
    set_text(row, "name", variant->name);
    set_text(row, "allocator", variant->shim ? allocator_names[variant->data] : NULL);
    set_text(row, "workspace_allocator",
             variant->shim ? allocator_names[variant->workspace] : NULL);
    set_text(row, "library", variant->library);
    set_flag(row, "failed", variant->failure);
    set_text(row, "failure", variant->failure);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        bool known = !variant->failure && (metric != METRIC_HELD_RATIO || variant->recorded);
        json_object_set_new(row, metric_keys[metric],
                            known ? summarize(variant, baseline, metric) : json_null());
    }
    return row;
}

// The lowest variant, if it is measurably lower than every other.
static const char *winner(const struct field *field, enum metric metric) {
    for (const struct variant *variant = field->variants; variant < field->end; variant++) {
        size_t beaten = 0;
        bool best = !variant->failure;
        for (const struct variant *other = field->variants; best && other < field->end; other++) {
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

static json_t *build_verdict(const struct field *field) {
    json_t *verdict = json_object();
    json_t *lines = child_array(verdict, "comparisons");
    for (const struct variant *variant = field->variants; variant < field->end; variant++) {
        OWNED_TEXT *line =
            variant->failure || variant == field->baseline ? NULL : judge(variant, field->baseline);
        if (line)
            json_array_append_new(lines, model_text(line));
    }
    if (!json_array_size(lines))
        json_array_append_new(lines,
                              json_string("nothing to compare: fewer than two variants ran"));
    set_text(verdict, "fastest", winner(field, METRIC_WALL));
    set_text(verdict, "smallest", winner(field, METRIC_RSS));
    return verdict;
}

json_t *result_build(const struct variant *variants, size_t count, char **command, unsigned runs) {
    struct field field = {variants, variants + count, variants};
    while (field.baseline < field.end && field.baseline->failure)
        field.baseline++;
    json_t *result = json_pack("{s:i}", "schema", REPORT_SCHEMA);
    OWNED_TEXT *line = names_command(command);
    set_text(result, "command", line);
    set_number(result, "runs", runs);
    set_text(result, "baseline", field.baseline < field.end ? field.baseline->name : NULL);
    json_t *warnings = child_array(result, "warnings");
    for (const struct variant *variant = variants; variant < field.end; variant++) {
        json_array_append_new(child_array(result, "variants"), describe(variant, field.baseline));
        if (variant->shim && !variant->failure && !variant->recorded && !json_array_size(warnings))
            json_array_append_new(warnings,
                                  json_string("the program made no TVM allocation on the CPU, so "
                                              "tvmem's allocators had nothing to do"));
    }
    json_object_set_new(result, "verdict", build_verdict(&field));
    return result;
}

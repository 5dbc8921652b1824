// Every key is written, as null where there is no value.
#include "tool/commands/ab/result_json.h"

#include "tool/formats/json/json_writer.h"

static const char *const metric_keys[METRIC_COUNT] = {[METRIC_WALL] = "wall_seconds",
                                                      [METRIC_CPU] = "cpu_seconds",
                                                      [METRIC_FAULTS] = "page_faults",
                                                      [METRIC_RSS] = "peak_rss_bytes",
                                                      [METRIC_STEADY_RSS] = "steady_rss_bytes",
                                                      [METRIC_HELD_RATIO] = "held_over_in_use",
                                                      [METRIC_DEVICE_HELD] = "device_held_bytes"};

static const char *const verdict_names[] = {[VERDICT_INCONCLUSIVE] = "inconclusive",
                                            [VERDICT_LEVEL] = "level",
                                            [VERDICT_LOWER] = "lower",
                                            [VERDICT_HIGHER] = "higher"};

static json_t *paired_json(const struct measure *measure) {
    if (!measure->compared)
        return json_null();
    json_t *paired = json_object();
    json_object_set_new(paired, "ratio", json_writer_real(measure->paired.ratio));
    json_object_set_new(paired, "low", json_writer_real(measure->paired.low));
    json_object_set_new(paired, "high", json_writer_real(measure->paired.high));
    json_object_set_new(paired, "verdict", json_string(verdict_names[measure->paired.verdict]));
    json_object_set_new(paired, "runs_needed",
                        measure->runs_needed ? json_writer_count(measure->runs_needed)
                                             : json_null());
    return paired;
}

static json_t *measure_json(const struct outcome *outcome, enum metric metric) {
    const struct measure *measure = &outcome->measures[metric];
    if (!measure->known)
        return json_null();
    json_t *values = json_array();
    for (size_t i = 0; i < outcome->variant->runs; i++)
        json_array_append_new(values, json_writer_real(outcome->variant->values[metric][i]));
    json_t *object = json_object();
    json_object_set_new(object, "median", json_writer_real(measure->summary.median));
    json_object_set_new(object, "min", json_writer_real(measure->summary.min));
    json_object_set_new(object, "max", json_writer_real(measure->summary.max));
    json_object_set_new(object, "ratio", json_writer_real(measure->ratio));
    json_object_set_new(object, "paired", paired_json(measure));
    json_object_set_new(object, "values", values);
    return object;
}

static void add_variant(json_t *rows, const struct outcome *outcome) {
    const struct variant *variant = outcome->variant;
    const char *data = variant->uses_tvmem ? allocator_specs[variant->data].name : NULL;
    const char *workspace = variant->uses_tvmem ? allocator_specs[variant->workspace].name : NULL;
    json_t *row = json_writer_add_row(rows, outcome->name);
    json_object_set_new(row, "allocator", json_writer_text(data));
    json_object_set_new(row, "workspace_allocator", json_writer_text(workspace));
    json_object_set_new(row, "gpu_pool", json_writer_text(gpu_pool_names[variant->gpu_pool]));
    json_object_set_new(row, "library", json_writer_text(variant->library));
    json_object_set_new(row, "failed", json_boolean(variant->failure));
    json_object_set_new(row, "failure", json_writer_text(variant->failure));
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        json_object_set_new(row, metric_keys[metric], measure_json(outcome, metric));
}

static json_t *verdict_json(const struct result *result) {
    json_t *verdict = json_object();
    json_object_set_new(verdict, "comparisons", json_writer_texts(&result->comparisons));
    json_object_set_new(verdict, "fastest", json_writer_text(result->fastest));
    json_object_set_new(verdict, "smallest", json_writer_text(result->smallest));
    json_object_set_new(verdict, "smallest_steady", json_writer_text(result->smallest_steady));
    json_object_set_new(verdict, "smallest_on_devices",
                        json_writer_text(result->smallest_on_devices));
    return verdict;
}

void result_json_write(FILE *stream, const struct result *result) {
    json_t *variants = json_array();
    for (size_t i = 0; i < result->outcomes.count; i++)
        add_variant(variants, &result->outcomes.items[i]);
    json_t *root = json_object();
    json_object_set_new(root, "schema", json_integer(REPORT_SCHEMA));
    json_object_set_new(root, "command", json_writer_text(result->command));
    json_object_set_new(root, "runs", json_writer_count(result->runs));
    json_object_set_new(root, "confidence", json_writer_real(result->confidence));
    json_object_set_new(root, "baseline", json_writer_text(result->baseline));
    json_object_set_new(root, "warnings", json_writer_texts(&result->warnings));
    json_object_set_new(root, "variants", variants);
    json_object_set_new(root, "verdict", verdict_json(result));
    json_text_print(stream, root);
}

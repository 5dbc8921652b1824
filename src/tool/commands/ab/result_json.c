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

static void write_paired(struct json_out *out, const struct measure *measure) {
    if (!measure->compared) {
        json_out_null(out);
        return;
    }
    json_out_open(out, '{');
    json_out_real(json_out_key(out, "ratio"), measure->paired.ratio);
    json_out_real(json_out_key(out, "low"), measure->paired.low);
    json_out_real(json_out_key(out, "high"), measure->paired.high);
    json_out_text(json_out_key(out, "verdict"), verdict_names[measure->paired.verdict]);
    json_writer_maybe(
        json_out_key(out, "runs_needed"),
        (struct maybe_count){.known = measure->runs_needed > 0, .value = measure->runs_needed});
    json_out_close(out, '}');
}

static void write_measure(struct json_out *out, const struct outcome *outcome, enum metric metric) {
    const struct measure *measure = &outcome->measures[metric];
    if (!measure->known) {
        json_out_null(out);
        return;
    }
    json_out_open(out, '{');
    json_out_real(json_out_key(out, "median"), measure->summary.median);
    json_out_real(json_out_key(out, "min"), measure->summary.min);
    json_out_real(json_out_key(out, "max"), measure->summary.max);
    json_out_real(json_out_key(out, "ratio"), measure->ratio);
    write_paired(json_out_key(out, "paired"), measure);
    json_out_open(json_out_key(out, "values"), '[');
    for (size_t i = 0; i < outcome->variant->runs; i++)
        json_out_real(out, outcome->variant->values[metric][i]);
    json_out_close(out, ']');
    json_out_close(out, '}');
}

static void write_outcome(struct json_out *out, const struct outcome *outcome) {
    const struct variant *variant = outcome->variant;
    json_out_open(out, '{');
    json_out_text(json_out_key(out, "name"), outcome->name);
    json_out_text(json_out_key(out, "allocator"),
                  variant->shim ? allocator_specs[variant->data].name : NULL);
    json_out_text(json_out_key(out, "workspace_allocator"),
                  variant->shim ? allocator_specs[variant->workspace].name : NULL);
    json_out_text(json_out_key(out, "gpu_pool"), gpu_pool_names[variant->gpu_pool]);
    json_out_text(json_out_key(out, "library"), variant->library);
    json_out_flag(json_out_key(out, "failed"), variant->failure != NULL);
    json_out_text(json_out_key(out, "failure"), variant->failure);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        write_measure(json_out_key(out, metric_keys[metric]), outcome, metric);
    json_out_close(out, '}');
}

void result_json_write(FILE *stream, const struct result *result) {
    struct json_out *out = &(struct json_out){.stream = stream, .layout = JSON_OUT_LINES};
    json_out_open(out, '{');
    json_out_count(json_out_key(out, "schema"), REPORT_SCHEMA);
    json_out_text(json_out_key(out, "command"), result->command);
    json_out_count(json_out_key(out, "runs"), result->runs);
    json_out_real(json_out_key(out, "confidence"), result->confidence);
    json_out_text(json_out_key(out, "baseline"), result->baseline);
    json_writer_texts(json_out_key(out, "warnings"), &result->warnings);
    json_out_open(json_out_key(out, "variants"), '[');
    for (size_t i = 0; i < result->outcomes.count; i++)
        write_outcome(out, &result->outcomes.items[i]);
    json_out_close(out, ']');
    json_out_open(json_out_key(out, "verdict"), '{');
    json_writer_texts(json_out_key(out, "comparisons"), &result->comparisons);
    json_out_text(json_out_key(out, "fastest"), result->fastest);
    json_out_text(json_out_key(out, "smallest"), result->smallest);
    json_out_text(json_out_key(out, "smallest_steady"), result->smallest_steady);
    json_out_text(json_out_key(out, "smallest_on_devices"), result->smallest_on_devices);
    json_out_close(out, '}');
    json_out_close(out, '}');
}

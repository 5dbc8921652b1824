// The JSON format: the whole report, and its groups if they were asked for.
#include "tool/formats/format.h"
#include "tool/formats/json/json_writer.h"

struct request {
    const struct report *report;
    const struct format_options *options;
};

static void write_grouping(struct json_out *out, void *context) {
    const struct request *request = context;
    json_out_text(out, grouping_names[request->options->by]);
}

static struct groups top_of(struct groups groups, const struct format_options *options) {
    groups.count = (uint32_t)min_u64(groups.count, options->top ? options->top : FORMAT_MAX_ROWS);
    return groups;
}

static void write_groups(struct json_out *out, void *context) {
    const struct request *request = context;
    OWNED_REGION region = {0};
    struct groups groups =
        top_of(groups_build(&region, request->report, request->options->by), request->options);
    json_writer_groups(out, &groups);
}

static void write_host_groups(struct json_out *out, void *context) {
    const struct request *request = context;
    OWNED_REGION region = {0};
    struct groups groups =
        top_of(groups_build_host(&region, request->report, request->options->by), request->options);
    json_out_open(out, '[');
    for (size_t i = 0; i < groups.count; i++) {
        json_out_open(out, '{');
        json_out_text(json_out_key(out, "name"), groups.items[i].name);
        json_writer_host_counts(out, &groups.items[i].counts);
        json_out_close(out, '}');
    }
    json_out_close(out, ']');
}

static void write_json(FILE *stream, const struct report *report,
                       const struct format_options *options) {
    struct request request = {.report = report, .options = options};
    const struct json_extra extras[] = {
        {.key = "grouped_by", .write = write_grouping, .context = &request},
        {.key = "groups", .write = write_groups, .context = &request},
        {.key = "host_groups", .write = write_host_groups, .context = &request},
    };
    struct json_out out = {.stream = stream, .layout = JSON_OUT_LINES};
    json_writer_report(&out, report, extras, options->grouped ? COUNT_OF(extras) : 0);
}

const struct format json_format = {.name = "json", .write = write_json, .takes_grouping = true};

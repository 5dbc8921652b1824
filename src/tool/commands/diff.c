// `tvmem diff`: what grew and shrank from one run to another.
#include "common/base/size.h"
#include "ledger/format/format.h"
#include "tool/analysis/run/run.h"
#include "tool/cli.h"
#include "tool/commands/verbs.h"
#include "tool/formats/json/json_writer.h"
#include "tool/formats/text/changes_text.h"
#include "tool/model/schema.h"
#include "tool/model/str.h"
#include "tool/model/tvm_names.h"

#include <inttypes.h>
#include <string.h>

static const char help[] =
    "Usage: tvmem diff [options] BEFORE AFTER\n\n"
    "Shows what grew and shrank between two ledgers or JSON reports, largest change first: the\n"
    "parts of the peak RSS, the host's sites, and TVM's memory by site, operator and scope.\n"
    "Sites match by the names in their stacks and the order of their lines, so they still match\n"
    "after a rebuild or an edit.\n\n"
    "  --top N        rows per table, however small; 0 for all. By default up to 8, with small\n"
    "                 changes folded into one row, and no table that has only noise\n"
    "  --format KIND  text (default) or json\n"
    "  --sysroot DIR  take names from this copy of another machine's binaries\n\n"
    "Example:\n  tvmem diff main.json branch.ledger\n";

enum { MAX_ROWS = 1000000 };

static const struct {
    enum grouping by;
    const char *key;
} tables[] = {{.by = BY_SCOPE, .key = "scopes"},
              {.by = BY_OPERATOR, .key = "operators"},
              {.by = BY_SITE, .key = "sites"}};

struct total {
    const char *key, *title;
    uint64_t before, after;
};

struct totals {
    LIST_OF(struct total);
};

// A device other than the CPU has no RSS.
static struct totals totals_of(struct region *region, const struct report *before,
                               const struct report *after, const char *device) {
    struct totals totals = {0};
    if (strcmp(device, tvm_names_cpu) == 0)
        *LIST_ADD(region, &totals) =
            (struct total){"peak_rss_bytes", "peak RSS", before->totals.peak_rss_bytes.value,
                           after->totals.peak_rss_bytes.value};
    struct figures from = report_find_device(before, device).figures;
    struct figures to = report_find_device(after, device).figures;
    for (size_t i = 0; i < schema_figures.field_count; i++) {
        const struct field *field = &schema_figures.fields[i];
        struct maybe_count was = field_count(field, &from);
        struct maybe_count now = field_count(field, &to);
        if (field->diff_label && was.known && now.known)
            *LIST_ADD(region, &totals) =
                (struct total){field->key, field->diff_label, was.value, now.value};
    }
    return totals;
}

// The devices of either report, except the CPU. The limit only matters for an edited file.
static struct texts devices_of(struct region *region, const struct report *before,
                               const struct report *after) {
    struct texts names = {0};
    for (size_t i = 0; i < min_u64(after->devices.count, LEDGER_DEVICES); i++)
        *LIST_ADD(region, &names) = after->devices.items[i].name;
    for (size_t i = 0; i < min_u64(before->devices.count, LEDGER_DEVICES); i++)
        if (!report_find_device(after, before->devices.items[i].name).name)
            *LIST_ADD(region, &names) = before->devices.items[i].name;
    return names;
}

static void print_total(const struct terminal *terminal, enum style style, const char *title,
                        uint64_t before, uint64_t after) {
    OWNED_TEXT *change = changes_text_size((int64_t)after - (int64_t)before);
    terminal_line(terminal, style, "%-10s %10s -> %10s  %11s", title, SIZE(before), SIZE(after),
                  change);
}

static void print_totals(const struct terminal *terminal, const struct report *before,
                         const struct report *after, const char *device) {
    OWNED_REGION region = {0};
    struct totals rows = totals_of(&region, before, after, device);
    for (size_t i = 0; i < rows.count; i++)
        print_total(terminal, i ? STYLE_PLAIN : STYLE_HEADING, rows.items[i].title,
                    rows.items[i].before, rows.items[i].after);
}

static void print_runs(const struct terminal *terminal, const struct report *before,
                       const struct report *after) {
    if (!before->run.id || !after->run.id || !(run_exceeds_own(before) || run_exceeds_own(after)))
        return;
    terminal_gap(terminal);
    terminal_wrap(terminal, STYLE_HEADING,
                  "The whole runs, of %" PRIu64 " and %" PRIu64
                  " processes; all else is of one process each",
                  before->run.process_count, after->run.process_count);
    print_total(terminal, STYLE_PLAIN, "peak RSS", before->run.peak_rss_bytes.value,
                after->run.peak_rss_bytes.value);
    OWNED_TEXT *rss_before = run_describe_rss(&before->run);
    OWNED_TEXT *rss_after = run_describe_rss(&after->run);
    if (before->run.peak_rss_bound_bytes.value != before->run.peak_rss_bytes.value ||
        after->run.peak_rss_bound_bytes.value != after->run.peak_rss_bytes.value)
        terminal_wrap(terminal, STYLE_PLAIN, "Those are the least that it was: %s -> %s",
                      rss_before, rss_after);
    print_total(terminal, STYLE_PLAIN, "TVM's peak",
                run_device_peak(&before->run, tvm_names_cpu, GAUGE_IN_USE),
                run_device_peak(&after->run, tvm_names_cpu, GAUGE_IN_USE));
    OWNED_TEXT *from = run_describe_devices(&before->run);
    OWNED_TEXT *to = run_describe_devices(&after->run);
    if (*from || *to)
        terminal_wrap(terminal, STYLE_PLAIN, "%s -> %s", *from ? from : "no other device",
                      *to ? to : "no other device");
}

static void print_devices(const struct terminal *terminal, const struct report *before,
                          const struct report *after) {
    OWNED_REGION region = {0};
    struct texts devices = devices_of(&region, before, after);
    for (size_t i = 0; i < devices.count; i++) {
        terminal_gap(terminal);
        terminal_line(terminal, STYLE_HEADING, "On %s", devices.items[i]);
        print_totals(terminal, before, after, devices.items[i]);
    }
}

static void print_text(const struct report *before, const struct report *after, size_t top) {
    struct terminal terminal = terminal_for(stdout);
    print_totals(&terminal, before, after, tvm_names_cpu);
    print_devices(&terminal, before, after);
    print_runs(&terminal, before, after);
    changes_text_all(&terminal, before, after, top);
}

static json_t *sizes_json(uint64_t before, uint64_t after) {
    json_t *sizes = json_object();
    json_object_set_new(sizes, "before", json_writer_count(before));
    json_object_set_new(sizes, "after", json_writer_count(after));
    json_object_set_new(sizes, "change", json_integer((int64_t)after - (int64_t)before));
    return sizes;
}

static json_t *totals_json(const struct report *before, const struct report *after,
                           const char *device) {
    OWNED_REGION region = {0};
    struct totals rows = totals_of(&region, before, after, device);
    json_t *totals = json_object();
    for (size_t i = 0; i < rows.count; i++)
        json_object_set_new(totals, rows.items[i].key,
                            sizes_json(rows.items[i].before, rows.items[i].after));
    return totals;
}

static json_t *devices_json(const struct report *before, const struct report *after) {
    OWNED_REGION region = {0};
    struct texts devices = devices_of(&region, before, after);
    json_t *rows = json_array();
    for (size_t i = 0; i < devices.count; i++)
        json_object_update_new(json_writer_add_row(rows, devices.items[i]),
                               totals_json(before, after, devices.items[i]));
    return rows;
}

static json_t *changes_json(struct changes changes, json_t *(*counts_json)(const struct counts *)) {
    json_t *rows = json_array();
    for (size_t i = 0; i < changes.count; i++) {
        const struct change *change = &changes.items[i];
        json_t *row = json_writer_add_row(rows, change->name);
        json_object_set_new(row, "device", json_writer_text(change->device));
        if (change->scope)
            json_object_set_new(row, "scope", json_writer_text(change->scope));
        json_object_set_new(row, "before", counts_json(&change->before));
        json_object_set_new(row, "after", counts_json(&change->after));
        json_object_set_new(row, "peak_change", json_integer(changes_at(change, MOMENT_PEAK)));
        json_object_set_new(row, "live_change", json_integer(changes_at(change, MOMENT_LIVE)));
    }
    return rows;
}

static json_t *parts_json(const struct report *before, const struct report *after) {
    if (!changes_has_parts(before) || !changes_has_parts(after))
        return json_null();
    OWNED_REGION region = {0};
    struct changes parts = changes_build_parts(&region, before, after);
    json_t *rows = json_array();
    for (size_t i = 0; i < parts.count; i++) {
        const struct change *part = &parts.items[i];
        json_object_update_new(json_writer_add_row(rows, part->name),
                               sizes_json(part->before.bytes_at_peak, part->after.bytes_at_peak));
    }
    return rows;
}

static json_t *host_sites_json(const struct report *before, const struct report *after) {
    if (!changes_has_host(before) || !changes_has_host(after))
        return json_null();
    OWNED_REGION region = {0};
    return changes_json(changes_build_host(&region, before, after), json_writer_host_counts);
}

static void write_json(const struct report *before, const struct report *after) {
    json_t *root = json_object();
    json_object_set_new(root, "schema", json_integer(REPORT_SCHEMA));
    json_object_set_new(root, "totals", totals_json(before, after, tvm_names_cpu));
    json_object_set_new(root, "devices", devices_json(before, after));
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        OWNED_REGION region = {0};
        struct changes changes = changes_build(&region, before, after, tables[i].by);
        json_object_set_new(root, tables[i].key, changes_json(changes, json_writer_counts));
    }
    json_object_set_new(root, "rss_parts", parts_json(before, after));
    json_object_set_new(root, "host_sites", host_sites_json(before, after));
    json_text_print(stdout, root);
}

static size_t parse_top(const char *value) {
    size_t top = cli_number("--top", value, 0, MAX_ROWS);
    return top ? top : MAX_ROWS;
}

int diff_main(int argc, char **argv) {
    static const struct option options[] = {{"top", required_argument, NULL, 't'},
                                            {"format", required_argument, NULL, 'f'},
                                            {"sysroot", required_argument, NULL, 's'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    static const char *const formats[] = {"text", "json"};
    size_t top = 0; // the default
    bool json = false;
    for (int found; (found = cli_option(argc, argv, "", options, help)) != -1;) {
        if (found == 't')
            top = parse_top(optarg);
        else if (found == 's')
            cli_sysroot(optarg);
        else
            json = cli_choice("--format", optarg, formats, COUNT_OF(formats));
    }
    if (argc - optind != 2)
        cli_fail("diff needs two files, as in 'tvmem diff before.ledger after.ledger'");
    OWNED_REPORT *before = cli_load(argv[optind]);
    OWNED_REPORT *after = cli_load(argv[optind + 1]);
    if (!report_sees_data(before) || !report_sees_data(after))
        cli_say("warning: no hook attached to TVM's tensors in %s",
                argv[optind + report_sees_data(before)]);
    if (json)
        write_json(before, after);
    else
        print_text(before, after, top);
    cli_flush(stdout, "standard output");
    return STATUS_OK;
}

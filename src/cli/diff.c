// `tvmem diff`: what grew and shrank from one run to another.
#include "base/size.h"
#include "cli/cli.h"
#include "cli/verbs.h"
#include "report/formats/changes_text.h"
#include "report/formats/json_writer.h"
#include "report/model/str.h"

static const char help[] =
    "Usage: tvmem diff [options] BEFORE AFTER\n\n"
    "Shows what grew and shrank between two ledgers or JSON reports, by scope, operator and\n"
    "site. Sites match by the names in their stacks, so rebuilds and edits do not part them.\n\n"
    "  --top N        rows per table (default 8; 0 for all)\n"
    "  --format KIND  text (default) or json\n\n"
    "Example:\n  tvmem diff main.json branch.ledger\n";

enum { DEFAULT_ROWS = 8, MOST_ROWS = 1000000 };

static const struct {
    enum grouping by;
    const char *key;
} tables[] = {{.by = BY_SCOPE, .key = "scopes"},
              {.by = BY_OPERATOR, .key = "operators"},
              {.by = BY_SITE, .key = "sites"}};

struct total {
    const char *key, *title;
    uint64_t bytes;
};

struct totals {
    struct total items[4];
};

static struct totals totals_of(const struct report *report) {
    const struct figures *cpu = &report->totals.figures;
    return (struct totals){{
        {.key = "peak_bytes", .title = "peak", .bytes = cpu->peak_bytes},
        {.key = "live_bytes", .title = "still live", .bytes = cpu->live_bytes},
        {.key = "peak_held_bytes", .title = "most held", .bytes = cpu->peak_held_bytes},
        {.key = "peak_rss_bytes",
         .title = "peak RSS",
         .bytes = report->totals.peak_rss_bytes.value},
    }};
}

static int64_t difference(const struct total *from, const struct total *to) {
    return (int64_t)to->bytes - (int64_t)from->bytes;
}

static void print_text(const struct report *before, const struct report *after, size_t top) {
    struct terminal terminal = terminal_for(stdout);
    struct totals from = totals_of(before);
    struct totals to = totals_of(after);
    for (size_t i = 0; i < COUNT_OF(from.items); i++) {
        OWNED_TEXT *change = changes_text_size(difference(&from.items[i], &to.items[i]));
        terminal_line(&terminal, i ? STYLE_PLAIN : STYLE_HEADING, "%-10s %10s -> %10s  %11s",
                      from.items[i].title, SIZE(from.items[i].bytes), SIZE(to.items[i].bytes),
                      change);
    }
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        OWNED_REGION region = {0};
        struct changes changes = changes_build(&region, before, after, tables[i].by);
        terminal_gap(&terminal);
        changes_text_table(&terminal, &changes, grouping_names[tables[i].by], top);
    }
}

static void write_totals(struct json_out *out, struct totals from, struct totals to) {
    json_out_open(out, '{');
    for (size_t i = 0; i < COUNT_OF(from.items); i++) {
        json_out_open(json_out_key(out, from.items[i].key), '{');
        json_out_count(json_out_key(out, "before"), from.items[i].bytes);
        json_out_count(json_out_key(out, "after"), to.items[i].bytes);
        json_out_integer(json_out_key(out, "change"), difference(&from.items[i], &to.items[i]));
        json_out_close(out, '}');
    }
    json_out_close(out, '}');
}

static void write_side(struct json_out *out, const struct counts *counts) {
    json_out_open(out, '{');
    json_writer_counts(out, counts);
    json_out_close(out, '}');
}

static void write_change(struct json_out *out, const struct change *change) {
    json_out_open(out, '{');
    json_out_text(json_out_key(out, "name"), change->name);
    json_out_text(json_out_key(out, "device"), change->device);
    if (change->scope)
        json_out_text(json_out_key(out, "scope"), change->scope);
    write_side(json_out_key(out, "before"), &change->before);
    write_side(json_out_key(out, "after"), &change->after);
    json_out_integer(json_out_key(out, "peak_change"), changes_at(change, MOMENT_PEAK));
    json_out_integer(json_out_key(out, "live_change"), changes_at(change, MOMENT_LIVE));
    json_out_close(out, '}');
}

static void write_json(const struct report *before, const struct report *after) {
    struct json_out out = {.stream = stdout, .layout = JSON_OUT_LINES};
    json_out_open(&out, '{');
    json_out_count(json_out_key(&out, "schema"), REPORT_SCHEMA);
    write_totals(json_out_key(&out, "totals"), totals_of(before), totals_of(after));
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        OWNED_REGION region = {0};
        struct changes changes = changes_build(&region, before, after, tables[i].by);
        json_out_open(json_out_key(&out, tables[i].key), '[');
        for (size_t j = 0; j < changes.count; j++)
            write_change(&out, &changes.items[j]);
        json_out_close(&out, ']');
    }
    json_out_close(&out, '}');
}

int diff_main(int argc, char **argv) {
    static const struct option options[] = {{"top", required_argument, NULL, 't'},
                                            {"format", required_argument, NULL, 'f'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    static const char *const formats[] = {"text", "json"};
    size_t top = DEFAULT_ROWS;
    bool json = false;
    for (int found; (found = cli_option(argc, argv, "", options, help)) != -1;) {
        if (found == 't')
            top = cli_number("--top", optarg, 0, MOST_ROWS);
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
        print_text(before, after, top ? top : MOST_ROWS);
    cli_flush(stdout, "standard output");
    return STATUS_OK;
}

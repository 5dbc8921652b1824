// `tvmem diff`: what grew and shrank from one run to another.
#include "base/size.h"
#include "cli/cli.h"
#include "report/changes.h"
#include "report/formats.h"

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
} tables[] = {{BY_SCOPE, "scopes"}, {BY_OPERATOR, "operators"}, {BY_SITE, "sites"}};

static const char *const totals[][2] = {{"peak_bytes", "peak"},
                                        {"live_bytes", "still live"},
                                        {"peak_held_bytes", "most held"},
                                        {"peak_rss_bytes", "peak RSS"}};

static json_t *compare(const json_t *before, const json_t *after) {
    json_t *diff = json_pack("{s:i}", "schema", REPORT_SCHEMA);
    for (size_t i = 0; i < COUNT_OF(totals); i++) {
        json_int_t from = (json_int_t)number(json_object_get(before, "totals"), totals[i][0]);
        json_int_t to = (json_int_t)number(json_object_get(after, "totals"), totals[i][0]);
        json_object_set_new(
            child_object(diff, "totals"), totals[i][0],
            json_pack("{s:I, s:I, s:I}", "before", from, "after", to, "change", to - from));
    }
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        json_object_set_new(diff, tables[i].key, changes_build(before, after, tables[i].by));
    return diff;
}

static void print_text(const json_t *diff, size_t top) {
    struct terminal terminal = terminal_for(stdout);
    for (size_t i = 0; i < COUNT_OF(totals); i++) {
        const json_t *total = json_object_get(json_object_get(diff, "totals"), totals[i][0]);
        OWNED_TEXT *change = changes_format(changes_value(total, "change"));
        terminal_line(&terminal, i ? STYLE_PLAIN : STYLE_HEADING, "%-10s %10s -> %10s  %11s",
                      totals[i][1], SIZE(number(total, "before")), SIZE(number(total, "after")),
                      change);
    }
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        terminal_gap(&terminal);
        changes_print(&terminal, json_object_get(diff, tables[i].key), grouping_names[tables[i].by],
                      top);
    }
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
    OWNED_JSON *before = cli_load(argv[optind]);
    OWNED_JSON *after = cli_load(argv[optind + 1]);
    if (!report_sees_data(before) || !report_sees_data(after))
        cli_say("warning: no hook attached to TVM's tensors in %s",
                argv[optind + report_sees_data(before)]);
    OWNED_JSON *diff = compare(before, after);
    if (json)
        json_write(stdout, diff);
    else
        print_text(diff, top ? top : MOST_ROWS);
    cli_flush(stdout, "standard output");
    return STATUS_OK;
}

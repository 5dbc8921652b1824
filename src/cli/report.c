// `tvmem report`: shows a ledger or a JSON report in one of the formats.
#include "base/options.h"
#include "cli/cli.h"
#include "report/formats.h"
#include "report/load.h"
#include "report/text.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char help[] =
    "Usage: tvmem report [options] FILE...\n\n"
    "Shows a ledger or a JSON report; '-' is standard input. As text, several files are\n"
    "shown each and in sum.\n\n"
    "  --format KIND      text (default), json, html, pprof or folded\n"
    "  -o, --output FILE  write there instead of standard output\n"
    "  --by GROUP         site (default), operator, scope, line (Python's) or thread\n"
    "  --top N            rows to show: 5 sites or 15 groups by default, 0 for all\n"
    "  --live             folded: weigh by bytes still live instead of bytes at the peak\n\n"
    "Example:\n"
    "  tvmem report --by operator --top 10 model.ledger\n"
    "  tvmem report --format html -o model.html model.ledger\n";

enum format { TEXT, JSON, HTML, PPROF, FOLDED };
static const char *const format_names[] = {"text", "json", "html", "pprof", "folded"};

enum { DEFAULT_SITES = 5, DEFAULT_GROUPS = 15, MOST_ROWS = 1000000 };

struct settings {
    enum format format;
    enum grouping by;
    bool grouped, limited, live;
    bool at_exit; // the shim is calling, from the exiting program
    size_t top;
    const char *output;
};

static enum grouping parse_grouping(const char *value) {
    if (options_is_word(value, "python") || options_is_word(value, "python-line"))
        return BY_LINE;
    return cli_choice("--by", value, grouping_names, GROUPING_COUNT);
}

static struct settings parse_options(int argc, char **argv) {
    static const struct option options[] = {
        {"format", required_argument, NULL, 'f'}, {"output", required_argument, NULL, 'o'},
        {"by", required_argument, NULL, 'b'},     {"top", required_argument, NULL, 't'},
        {"live", no_argument, NULL, 'l'},         {"at-exit", no_argument, NULL, 'x'},
        {"help", no_argument, NULL, 'h'},         {0}};
    struct settings settings = {0};
    for (int found; (found = cli_option(argc, argv, "o:", options, help)) != -1;) {
        if (found == 'f')
            settings.format = cli_choice("--format", optarg, format_names, COUNT_OF(format_names));
        else if (found == 'o')
            settings.output = strcmp(optarg, "-") == 0 ? NULL : optarg;
        else if (found == 'b')
            settings.by = parse_grouping(optarg);
        else if (found == 't')
            settings.top = cli_number("--top", optarg, 0, MOST_ROWS);
        settings.grouped |= found == 'b';
        settings.limited |= found == 't';
        settings.live |= found == 'l';
        settings.at_exit |= found == 'x';
    }
    if (!settings.top)
        settings.top = settings.limited || settings.format == JSON ? MOST_ROWS
                       : settings.by == BY_SITE                    ? DEFAULT_SITES
                                                                   : DEFAULT_GROUPS;
    if (optind == argc)
        cli_fail("report needs a ledger or a JSON report, as in 'tvmem report model.ledger'");
    if (argc - optind > 1 && settings.format != TEXT)
        cli_fail("--format %s takes one file; only text shows several",
                 format_names[settings.format]);
    if ((settings.grouped || settings.limited) && settings.format > JSON)
        cli_fail("--by and --top go with the text and json formats");
    if (settings.live && settings.format != FOLDED)
        cli_fail("--live goes with --format folded");
    if (settings.format == PPROF && !settings.output && isatty(STDOUT_FILENO))
        cli_fail("the pprof format is binary; name a file with -o");
    return settings;
}

static void write_text(FILE *out, const json_t *reports, const struct settings *settings) {
    struct terminal terminal = terminal_for(out);
    EACH(report, reports) {
        if (report_index || settings->at_exit)
            terminal_gap(&terminal);
        text_report(&terminal, report, settings->by, settings->top);
    }
    if (json_array_size(reports) > 1) {
        terminal_gap(&terminal);
        text_processes(&terminal, reports);
    }
}

static void write_json(FILE *out, json_t *report, const struct settings *settings) {
    if (settings->grouped || settings->limited) {
        json_t *groups = groups_build(report, settings->by);
        while (json_array_size(groups) > settings->top)
            json_array_remove(groups, json_array_size(groups) - 1);
        set_text(report, "grouped_by", grouping_names[settings->by]);
        json_object_set_new(report, "groups", groups);
    }
    json_write(out, report);
}

static void write_reports(FILE *out, const json_t *reports, const struct settings *settings) {
    json_t *first = json_array_get(reports, 0);
    switch (settings->format) {
    case TEXT:
        write_text(out, reports, settings);
        break;
    case JSON:
        write_json(out, first, settings);
        break;
    case HTML:
        html_write(out, first);
        break;
    case PPROF:
        pprof_write(out, first);
        break;
    case FOLDED:
        folded_write(out, first, settings->live ? "live_bytes" : "bytes_at_peak");
        break;
    }
}

// A ledger cannot be made again, and a program that has it mapped would die if it were cut.
static void refuse_ledger(const char *path) {
    char magic[sizeof LEDGER_MAGIC - 1];
    FILE *old = fopen(path, "re");
    bool is_ledger = old && fread(magic, sizeof magic, 1, old) == 1 &&
                     memcmp(magic, LEDGER_MAGIC, sizeof magic) == 0;
    if (old)
        fclose(old);
    if (is_ledger)
        cli_fail("%s is a ledger, and is not overwritten; choose another name with -o", path);
}

// A regular file is replaced only once the new one is whole.
static void write_file(const json_t *reports, const struct settings *settings) {
    struct stat status;
    bool exists = stat(settings->output, &status) == 0;
    bool in_place = exists && !S_ISREG(status.st_mode);
    if (exists && !in_place)
        refuse_ledger(settings->output);
    OWNED_TEXT *target = exists && !in_place ? realpath(settings->output, NULL) : NULL;
    const char *path = target ? target : settings->output;
    OWNED_TEXT *draft = model_format("%s.%d.draft", path, getpid());
    FILE *out = in_place ? fopen(path, "we") : fopen(draft, "wxe");
    if (!out)
        cli_fail("cannot write %s: %s", settings->output, strerror(errno));
    if (exists && !in_place)
        fchmod(fileno(out), status.st_mode & ACCESSPERMS);
    write_reports(out, reports, settings);
    bool failed = ferror(out);
    if (fclose(out) == 0 && !failed && (in_place || rename(draft, path) == 0))
        return;
    int error = errno;
    unlink(draft);
    cli_fail("cannot write %s: %s", settings->output, strerror(error));
}

int report_main(int argc, char **argv) {
    struct settings settings = parse_options(argc, argv);
    OWNED_JSON *reports = json_array();
    struct symbols *symbols = symbols_open();
    for (int i = optind; i < argc; i++) {
        struct error error;
        json_t *report = report_load(argv[i], symbols, settings.at_exit, &error);
        if (!report)
            cli_fail("cannot read %s: %s", argv[i], error.text);
        json_array_append_new(reports, report);
    }
    symbols_close(symbols);
    signal(SIGXFSZ, SIG_IGN);
    if (settings.output)
        write_file(reports, &settings);
    else
        write_reports(stdout, reports, &settings);
    if (settings.at_exit && strcmp(argv[optind], "-") != 0) {
        struct terminal terminal = terminal_for(stdout);
        cli_suggest(&terminal, argv[optind]);
    }
    cli_flush(stdout, "standard output");
    return STATUS_OK;
}

// `tvmem top`: a live view. It only reads the ledger, so the program is never stopped or signalled.
#include "cli/cli.h"
#include "cli/screen.h"
#include "core/options.h"
#include "core/os.h"
#include "ledger/reader.h"
#include "report/load.h"
#include "report/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char help[] =
    "Usage: tvmem top [options] FILE|PID\n\n"
    "Watches a running program through its ledger. Keys: s, o, c, l and t group by site,\n"
    "operator, scope, Python line and thread; p sorts by the peak or by bytes in use; q quits.\n"
    "Without a terminal it prints one view.\n\n"
    "  --interval SECONDS  between views (default 1)\n"
    "  --by GROUP          site (default), operator, scope, line or thread\n"
    "  --once              print one view and end\n\n"
    "Example:\n  tvmem top $(pgrep -n -f serve.py)\n";

static const char grouping_keys[GROUPING_COUNT + 1] = "soclt";

enum { ROWS_WITHOUT_SCREEN = 20, FOOTER_ROWS = 4, LARGEST_PID = 1 << 22 };

struct view {
    enum grouping by;
    bool by_peak;
};

// The ledger is among the process's shared mappings.
static char *ledger_of(unsigned pid) {
    OWNED_TEXT *maps = model_format("/proc/%u/maps", pid);
    FILE *stream = fopen(maps, "re");
    if (!stream)
        cli_fail("cannot watch process %u: %s", pid,
                 errno == ENOENT ? "there is no such process or file" : strerror(errno));
    OWNED_TEXT *line = NULL;
    char *found = NULL;
    for (size_t size = 0; !found && getline(&line, &size, stream) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        const char *path = strchr(line, '/');
        if (!path || !strstr(line, " rw-s 00000000 "))
            continue;
        // A process in a container has another root.
        OWNED_TEXT *rooted = model_format("/proc/%u/root%s", pid, path);
        struct stat status;
        struct error error;
        struct ledger_header *ledger = stat(rooted, &status) == 0 && S_ISREG(status.st_mode)
                                           ? ledger_read_path(rooted, &error)
                                           : NULL;
        struct stat plain;
        if (ledger)
            found = model_format("%s", stat(path, &plain) == 0 && plain.st_ino == status.st_ino &&
                                               plain.st_dev == status.st_dev
                                           ? path
                                           : rooted);
        free(ledger);
    }
    fclose(stream);
    if (!found)
        cli_fail("process %u has no ledger: it does not run under tvmem, or has not used TVM yet",
                 pid);
    return found;
}

// The ledger's RSS dates from the program's last call into TVM.
static void refresh_rss(json_t *report) {
    json_t *totals = json_object_get(report, "totals");
    struct os_memory memory =
        flag(report, "running") ? os_memory((pid_t)number(report, "pid")) : (struct os_memory){0};
    if (!memory.rss)
        return;
    set_number(totals, "peak_rss_bytes", memory.peak_rss);
    set_number(totals, "other_bytes", excess(memory.rss, number(totals, "held_bytes")));
}

static void print_history(const struct terminal *terminal, const json_t *report) {
    static const char *const bars[] = {"\u2581", "\u2582", "\u2583", "\u2584",
                                       "\u2585", "\u2586", "\u2587", "\u2588"};
    const json_t *timeline = json_object_get(report, "timeline");
    size_t count = json_array_size(timeline);
    size_t width = min_u64(count, terminal->columns - strlen("in use  "));
    double peak = real(json_object_get(report, "totals"), "peak_bytes") + 1;
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    for (size_t column = 0; column < width; column++) {
        uint64_t most = 0;
        for (size_t i = column * count / width; i < (column + 1) * count / width; i++)
            most = max_u64(most, number(json_array_get(timeline, i), "live_bytes"));
        double height = (double)most / peak;
        fputs(bars[height < 1 ? (size_t)(height * 8) : 7], out);
    }
    OWNED_TEXT *history = buffer_take(&buffer);
    terminal_line(terminal, STYLE_PLAIN, "in use  %s", history);
}

static void print_view(const struct terminal *terminal, const json_t *report, struct view view,
                       size_t rows) {
    if (text_has_content(report)) {
        terminal_gap(terminal);
        text_groups(terminal, report, view.by, view.by_peak ? "bytes_at_peak" : "live_bytes", rows);
    }
}

static void draw(const json_t *report, struct view view) {
    struct terminal terminal = terminal_for(stdout);
    struct buffer buffer;
    terminal.out = buffer_open(&buffer);
    text_summary(&terminal, report);
    terminal_gap(&terminal);
    print_history(&terminal, report);
    fflush(terminal.out);
    size_t used = FOOTER_ROWS;
    for (const char *c = buffer.data; *c; c++)
        used += *c == '\n';
    print_view(&terminal, report, view, max_u64(excess(screen_rows(), used), 1));
    OWNED_TEXT *frame = buffer_take(&buffer);
    screen_show(frame, "s site  o operator  c scope  l line  t thread  p peak/in use  q quit");
}

static json_t *load(const char *path, struct symbols *symbols, struct error *error) {
    json_t *report = report_load(path, symbols, false, error);
    if (report)
        refresh_rss(report);
    return report;
}

// Returns the last report, once the user quits or the program ends.
static json_t *watch(const char *path, struct symbols *symbols, json_t *report, struct view *view,
                     int interval_ms) {
    screen_enter();
    while (report && flag(report, "running")) {
        draw(report, *view);
        int key = screen_key(interval_ms);
        if (key == 'q' || key == SCREEN_QUIT)
            break;
        const char *grouping = key > 0 ? strchr(grouping_keys, key) : NULL;
        if (grouping)
            view->by = (enum grouping)(grouping - grouping_keys);
        view->by_peak ^= key == 'p';
        struct error error;
        json_t *newer = load(path, symbols, &error);
        if (!newer) {
            screen_leave();
            cli_fail("cannot read %s any more: %s", path, error.text);
        }
        json_decref(report);
        report = newer;
    }
    screen_leave();
    return report;
}

static int parse_interval(const char *value) {
    char *rest;
    double seconds = strtod(value, &rest);
    if ((*rest && strcmp(rest, "s") != 0) || !(seconds >= 0.05 && seconds <= 3600))
        cli_fail("--interval '%s' is not valid: expected seconds from 0.05 to 3600", value);
    return (int)(seconds * 1000);
}

int top_main(int argc, char **argv) {
    static const struct option options[] = {{"interval", required_argument, NULL, 'i'},
                                            {"by", required_argument, NULL, 'b'},
                                            {"once", no_argument, NULL, '1'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    struct view view = {BY_SITE, false};
    int interval_ms = 1000;
    bool once = !isatty(STDOUT_FILENO);
    for (int found; (found = cli_option(argc, argv, "", options, help)) != -1;) {
        if (found == 'i')
            interval_ms = parse_interval(optarg);
        else if (found == 'b')
            view.by = cli_choice("--by", optarg, grouping_names, GROUPING_COUNT);
        once |= found == '1';
    }
    if (argc - optind != 1)
        cli_fail("top needs a ledger or a process id, as in 'tvmem top 1234'");
    unsigned pid;
    bool is_pid =
        options_number(argv[optind], 1, LARGEST_PID, &pid) && access(argv[optind], F_OK) != 0;
    OWNED_TEXT *path = is_pid ? ledger_of(pid) : model_format("%s", argv[optind]);
    struct symbols *symbols = symbols_open();
    struct error error;
    OWNED_JSON *report = load(path, symbols, &error);
    if (!report)
        cli_fail("cannot read %s: %s", path, error.text);
    if (!once && flag(report, "running"))
        report = watch(path, symbols, report, &view, interval_ms);
    symbols_close(symbols);
    struct terminal terminal = terminal_for(stdout);
    text_summary(&terminal, report);
    print_view(&terminal, report, view, ROWS_WITHOUT_SCREEN);
    cli_flush(stdout, "standard output");
    return STATUS_OK;
}

// To fit the screen, the tables lose rows. Advice, findings and warnings are never shortened.
#include "tool/formats/text/brief_text.h"

#include "tool/analysis/run/run.h"
#include "tool/analysis/views/imports.h"
#include "tool/formats/text/notices_text.h"
#include "tool/formats/text/operators_text.h"
#include "tool/formats/text/processes_text.h"
#include "tool/formats/text/rss_text.h"
#include "tool/formats/text/text.h"
#include "tool/formats/text/totals_text.h"
#include "tool/model/str.h"

#include <inttypes.h>
#include <string.h>

enum { SCREEN_LINES = 24 };

// The rows of each table, with the one that sums up the rest. The first layout that fits is used.
static const struct layout {
    size_t parts, operators, processes;
    bool has_bar, has_gaps;
} layouts[] = {
    {.parts = 6, .operators = 5, .processes = 4, .has_bar = true, .has_gaps = true},
    {.parts = 6, .operators = 4, .processes = 3, .has_bar = true, .has_gaps = true},
    {.parts = 5, .operators = 4, .processes = 3, .has_gaps = true},
    {.parts = 6, .operators = 4, .processes = 3},
    {.parts = 5, .operators = 4, .processes = 3},
    {.parts = 4, .operators = 4, .processes = 2},
    {.parts = 4, .operators = 3, .processes = 2},
};

struct brief {
    const struct reports *reports;
    const struct report *first; // with its imports named
    const char *next;
};

static void print_gap(const struct terminal *terminal, const struct layout *layout) {
    if (layout->has_gaps)
        terminal_gap(terminal);
}

// The largest process may only hand out work. The largest that used TVM then has the operators.
static void print_tvm(const struct terminal *terminal, const struct reports *reports, size_t rows) {
    for (size_t i = 0; i < reports->count; i++) {
        const struct report *report = reports->items[i];
        if (!report_has_content(report))
            continue;
        if (i)
            terminal_line(terminal, STYLE_HEADING, "In pid %" PRIu64 ":", report->pid);
        operators_text_peaks(terminal, report, rows);
        if (!report->finished)
            totals_text_end(terminal, report);
        return;
    }
    totals_text_lines(terminal, reports->items[0]);
}

static void print_processes(const struct terminal *terminal, const struct report *report,
                            const struct layout *layout) {
    const struct report_run *run = &report->run;
    if (!run_exceeds_own(report) || run->process_count < 2)
        return;
    print_gap(terminal, layout);
    terminal_line(terminal, STYLE_HEADING, "The largest processes, each at its own peak RSS");
    processes_text_largest(terminal, run, PROCESSES_BY_RSS, layout->processes);
}

static void print_layout(const struct terminal *terminal, const struct brief *brief,
                         const struct layout *layout) {
    const struct report *report = brief->first;
    text_heading(terminal, report);
    print_gap(terminal, layout);
    rss_text_brief(terminal, report, layout->parts, layout->has_bar);
    print_gap(terminal, layout);
    print_tvm(terminal, brief->reports, layout->operators);
    print_processes(terminal, report, layout);
    terminal_gap(terminal);
    bool has_notices = notices_text_advice(terminal, report);
    has_notices |= notices_text_findings(terminal, report);
    has_notices |= notices_text_phases(terminal, report);
    has_notices |= notices_text_others(terminal, brief->reports);
    if (has_notices && brief->next)
        print_gap(terminal, layout);
    if (brief->next)
        terminal_whole(terminal, STYLE_PLAIN, "Next: %s", brief->next);
}

// A file or a pipe gets whole lines, which whatever shows them later will wrap.
static size_t height_of(const struct terminal *terminal, const struct brief *brief,
                        const struct layout *layout) {
    struct buffer buffer;
    struct terminal trial = *terminal;
    trial.out = buffer_open(&buffer);
    trial.colour = false;
    print_layout(&trial, brief, layout);
    OWNED_TEXT *text = buffer_take(&buffer);
    return terminal_height(text, terminal->columns);
}

// A `pool-growth` finding already says that the pool grows, and what to do about it.
static bool repeats_finding(const struct report *report) {
    for (size_t i = 0; i < report->findings.count; i++)
        if (strcmp(report->findings.items[i].kind, "pool-growth") == 0)
            return str_starts_with_any(report->floor.message, STR_LIST("what TVM's pools hold"));
    return false;
}

void brief_text_print(const struct terminal *terminal, const struct reports *reports,
                      const char *next) {
    OWNED_REGION region = {0};
    struct report first = *imports_join(&region, reports->items[0]);
    if (repeats_finding(&first))
        first.floor.message = NULL;
    struct brief brief = {.reports = reports, .first = &first, .next = next};
    size_t i = 0;
    while (i + 1 < COUNT_OF(layouts) && height_of(terminal, &brief, &layouts[i]) > SCREEN_LINES)
        i++;
    terminal_gap(terminal); // sets the report apart from the program's output
    print_layout(terminal, &brief, &layouts[i]);
}

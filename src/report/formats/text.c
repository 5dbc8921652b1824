// Lays the report out to fit one screen.
#include "report/formats/text.h"

#include "base/size.h"
#include "report/formats/format.h"
#include "report/formats/processes_text.h"
#include "report/model/names.h"
#include "report/model/str.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_FINDINGS = 4, FRAMES_SHOWN = 3, DEFAULT_SITES = 5, DEFAULT_GROUPS = 15 };

static const char *state_of(const struct report *report) {
    return report->finished ? "finished" : report->running ? "running" : "killed or left by _exit";
}

static void print_notices(const struct terminal *terminal, const struct report *report) {
    size_t findings = report->findings.count;
    for (size_t i = 0; i < findings && i < MOST_FINDINGS; i++) {
        const struct report_finding *finding = &report->findings.items[i];
        terminal_wrap(terminal, STYLE_ALERT, "%s: %s", finding->kind, finding->message);
    }
    if (findings > MOST_FINDINGS)
        terminal_line(terminal, STYLE_ALERT,
                      "... and %zu more findings in the HTML and JSON reports",
                      findings - MOST_FINDINGS);
    for (size_t i = 0; i < report->warnings.count; i++)
        terminal_wrap(terminal, STYLE_PLAIN, "warning: %s", report->warnings.items[i]);
    if (findings || report->warnings.count)
        terminal_gap(terminal);
}

static void print_totals(const struct terminal *terminal, const struct report *report) {
    const struct report_totals *totals = &report->totals;
    const struct figures *cpu = &totals->figures;
    bool measured = totals->peak_rss_bytes.value;
    terminal_line(terminal, STYLE_HEADING, "%speak %s   in use %s   idle %s   other %s",
                  report->devices.count ? "cpu      " : "", SIZE(cpu->peak_bytes),
                  SIZE(cpu->live_bytes), SIZE(cpu->idle_bytes),
                  measured ? SIZE(totals->other_bytes.value) : "unknown");
    for (size_t i = 0; i < report->devices.count; i++) {
        const struct report_device *device = &report->devices.items[i];
        terminal_line(terminal, STYLE_HEADING, "%-8s peak %s   in use %s   idle %s", device->name,
                      SIZE(device->figures.peak_bytes), SIZE(device->figures.live_bytes),
                      SIZE(device->figures.idle_bytes));
    }
    OWNED_TEXT *inherited = str_format("   inherited %s", SIZE(cpu->inherited_bytes));
    terminal_line(terminal, STYLE_PLAIN, "most held %s   peak RSS %s%s", SIZE(cpu->peak_held_bytes),
                  measured ? SIZE(totals->peak_rss_bytes.value) : "unknown",
                  report->forked ? inherited : "");
}

static void print_scopes(const struct terminal *terminal, const struct report *report) {
    size_t longest = strlen("cpu:0/workspace/global");
    for (size_t i = 0; i < report->scopes.count; i++)
        longest = max_u64(longest, strlen(report->scopes.items[i].name));
    int width = (int)min_u64(longest, terminal->columns);
    terminal_line(terminal, STYLE_FAINT, "%-*s %10s %10s %10s %10s %12s", width, "scope", "at peak",
                  "own peak", "in use", "idle", "allocations");
    for (size_t i = 0; i < report->scopes.count; i++) {
        const struct report_scope *scope = &report->scopes.items[i];
        terminal_line(terminal, STYLE_PLAIN, "%-*s %10s %10s %10s %10s %12" PRIu64, width,
                      scope->name, SIZE(scope->bytes_at_peak), SIZE(scope->figures.peak_bytes),
                      SIZE(scope->figures.live_bytes), SIZE(scope->figures.idle_bytes),
                      scope->figures.allocations);
    }
}

void text_summary(const struct terminal *terminal, const struct report *report) {
    terminal_line(terminal, STYLE_HEADING, "tvmem: %s", str_or(report->command, "?"));
    terminal_line(terminal, STYLE_FAINT, "pid %" PRIu64 ", %s; allocator %s, workspace %s",
                  report->pid, state_of(report), str_or(report->allocator, "?"),
                  str_or(report->workspace_allocator, "?"));
    terminal_gap(terminal);
    print_notices(terminal, report);
    if (report_has_content(report)) {
        print_totals(terminal, report);
        terminal_gap(terminal);
        print_scopes(terminal, report);
    } else if (report_sees_data(report)) {
        terminal_line(terminal, STYLE_PLAIN, "TVM was loaded and allocated nothing.");
    } else {
        terminal_line(
            terminal, STYLE_PLAIN,
            "TVM was loaded, but no hook attached to its tensors, so nothing was recorded.");
    }
}

static void print_site(const struct terminal *terminal, const struct report_site *site,
                       enum moment moment) {
    OWNED_TEXT *block = names_block(site);
    OWNED_TEXT *stack = names_stack(site, FRAMES_SHOWN);
    const char *op = site->overflow ? NAMES_OVERFLOW : site->op;
    uint64_t count = site->counts.allocations;
    OWNED_TEXT *origin = site->inherited
                             ? str_copy("inherited")
                             : str_format("%" PRIu64 " allocation%s", count, count == 1 ? "" : "s");
    terminal_line(terminal, STYLE_PLAIN, "%10s  %s%s%s, %s, largest %s",
                  SIZE(report_bytes_at(&site->counts, moment)), str_or(op, ""), op ? ": " : "",
                  site->scope, origin, str_or(block, SIZE(site->counts.largest_bytes)));
    // The user's own line may lie beyond the frames that fit.
    bool beyond = stack && site->location && !strstr(stack, site->location);
    OWNED_TEXT *innermost = beyond ? names_stack(site, 1) : NULL;
    if (beyond)
        terminal_line(terminal, STYLE_FAINT, "%10s  %s < ... < %s", "", innermost, site->location);
    else if (stack)
        terminal_line(terminal, STYLE_FAINT, "%10s  %s", "", stack);
}

static struct list_rank rank_site(const void *item, const void *moment) {
    const struct counts *counts = &(*(const struct report_site *const *)item)->counts;
    return (struct list_rank){.first = report_bytes_at(counts, *(const enum moment *)moment),
                              .second = counts->largest_bytes};
}

static bool is_on_device(const struct report_site *site, const char *device) {
    OWNED_TEXT *own = names_device_of(site);
    return strcmp(own, device) == 0;
}

void text_sites(const struct terminal *terminal, const struct report *report, const char *device,
                enum moment moment, size_t top) {
    OWNED_REGION region = {0};
    struct {
        LIST_OF(const struct report_site *);
    } sites = {0};
    for (size_t i = 0; i < report->sites.count; i++) {
        const struct report_site *site = &report->sites.items[i];
        if (report_bytes_at(&site->counts, moment) && (!device || is_on_device(site, device)))
            *LIST_ADD(&region, &sites) = site;
    }
    LIST_SORT(&sites, rank_site, &moment);
    uint64_t rest = 0;
    for (size_t i = 0; i < sites.count; i++) {
        if (i < top)
            print_site(terminal, sites.items[i], moment);
        else
            rest += report_bytes_at(&sites.items[i]->counts, moment);
    }
    if (sites.count > top)
        terminal_line(terminal, STYLE_PLAIN, "%10s  in %zu more site%s", SIZE(rest),
                      sites.count - top, sites.count - top == 1 ? "" : "s");
    if (!sites.count)
        terminal_line(terminal, STYLE_PLAIN, "%10s", "nothing");
}

static struct list_rank rank_group(const void *item, const void *moment) {
    const struct counts *counts = &((const struct group *)item)->counts;
    return (struct list_rank){.first = report_bytes_at(counts, *(const enum moment *)moment),
                              .second = counts->bytes_at_peak};
}

void text_groups(const struct terminal *terminal, const struct report *report, enum grouping by,
                 enum moment moment, size_t top) {
    OWNED_REGION region = {0};
    struct groups groups = groups_build(&region, report, by);
    LIST_SORT(&groups, rank_group, &moment);
    bool tagged = by != BY_SCOPE && report->devices.count;
    terminal_line(terminal, STYLE_FAINT, "%10s %5s %10s %10s %11s  %s", "at peak", "share",
                  "in use", "largest", "allocations", grouping_names[by]);
    for (size_t i = 0; i < groups.count && i < top; i++) {
        const struct group *group = &groups.items[i];
        const struct counts *counts = &group->counts;
        uint64_t peak = report_device_peak(report, group->device);
        terminal_line(terminal, STYLE_PLAIN, "%10s %4.0f%% %10s %10s %11" PRIu64 "  %s%s%s",
                      SIZE(counts->bytes_at_peak),
                      peak ? 100 * (double)counts->bytes_at_peak / (double)peak : 0,
                      SIZE(counts->live_bytes), SIZE(counts->largest_bytes), counts->allocations,
                      tagged ? group->device : "", tagged ? "  " : "", group->name);
    }
    if (groups.count > top)
        terminal_line(terminal, STYLE_FAINT, "... and %zu more", groups.count - top);
}

void text_report(const struct terminal *terminal, const struct report *report, enum grouping by,
                 size_t top) {
    text_summary(terminal, report);
    if (!report_has_content(report))
        return;
    terminal_gap(terminal);
    if (by != BY_SITE) {
        text_groups(terminal, report, by, MOMENT_PEAK, top);
        return;
    }
    terminal_line(terminal, STYLE_HEADING, "At the peak");
    text_sites(terminal, report, NULL, MOMENT_PEAK, top);
    terminal_line(terminal, STYLE_HEADING, "Still live");
    text_sites(terminal, report, NULL, MOMENT_LIVE, top);
}

static void write_text(FILE *out, const struct report *report,
                       const struct format_options *options) {
    struct terminal terminal = terminal_for(out);
    size_t usual = options->by == BY_SITE ? DEFAULT_SITES : DEFAULT_GROUPS;
    text_report(&terminal, report, options->by, options->top ? options->top : usual);
}

static void write_several(FILE *out, const struct reports *reports,
                          const struct format_options *options) {
    struct terminal terminal = terminal_for(out);
    for (size_t i = 0; i < reports->count; i++) {
        write_text(out, reports->items[i], options);
        terminal_gap(&terminal);
    }
    processes_text_table(&terminal, reports);
}

const struct format text_format = {
    .name = "text", .write = write_text, .write_several = write_several, .takes_grouping = true};

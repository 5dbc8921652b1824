// On the CPU, held minus in use includes rounding and pages that were never touched. So "idle" is
// shown only if the resident idle bytes were measured. Otherwise "held" is shown.
#include "tool/formats/text/totals_text.h"

#include "common/base/size.h"
#include "tool/formats/text/columns.h"
#include "tool/model/schema.h"
#include "tool/model/str.h"

#include <string.h>

static const char *name_end(const struct report *report) {
    return report->phase ? "At its end" : report->running ? "Now" : "At the end";
}

void totals_text_end(const struct terminal *terminal, const struct report *report) {
    const struct report_totals *totals = &report->totals;
    const struct figures *cpu = &totals->figures;
    struct maybe_count idle = totals->resident_idle_bytes;
    OWNED_TEXT *inherited = str_format("   inherited %s", SIZE(cpu->inherited_bytes));
    OWNED_TEXT *rss = str_format("   RSS %s", SIZE(totals->rss_bytes.value));
    terminal_line(terminal, STYLE_PLAIN, "%s: in use %s   %s %s%s%s", name_end(report),
                  SIZE(cpu->live_bytes), idle.known ? "idle" : "held",
                  SIZE(idle.known ? idle.value : cpu->held_bytes), report->forked ? inherited : "",
                  totals->rss_bytes.value ? rss : "");
}

void totals_text_peak(const struct terminal *terminal, const struct report *report, size_t device,
                      const char *remark) {
    struct report_device own = report_device_at(report, device);
    const char *cpu = report->devices.count ? "TVM's CPU" : "TVM's";
    terminal_line(terminal, STYLE_HEADING, "%s peak %s at %.2f s   most held %s%s",
                  device ? own.name : cpu, SIZE(own.figures.peak_bytes), own.peak_seconds,
                  SIZE(report_peak_of(&own.figures, GAUGE_HELD)), remark);
}

static void explain_nothing(const struct terminal *terminal, const struct report *report) {
    if (report->phase)
        terminal_line(terminal, STYLE_PLAIN, "TVM had no memory in this phase.");
    else if (report_sees_data(report))
        terminal_line(terminal, STYLE_PLAIN, "TVM was loaded and allocated nothing.");
    else if (report_has_hook(report, "ffi-only"))
        terminal_line(terminal, STYLE_PLAIN, "Only tvm-ffi was loaded, so TVM allocated nothing.");
    else
        terminal_wrap(terminal, STYLE_PLAIN,
                      "TVM was loaded, but no hook attached to its tensors, so none was recorded.");
    if (report->running && report->totals.rss_bytes.value)
        terminal_line(terminal, STYLE_PLAIN, "Now: RSS %s", SIZE(report->totals.rss_bytes.value));
}

void totals_text_lines(const struct terminal *terminal, const struct report *report) {
    if (!report_has_content(report)) {
        explain_nothing(terminal, report);
        return;
    }
    for (size_t i = 0; i < report->devices.count; i++) {
        const struct figures *figures = &report->devices.items[i].figures;
        totals_text_peak(terminal, report, 1 + i, "");
        terminal_line(terminal, STYLE_PLAIN, "%s: in use %s   idle %s", name_end(report),
                      SIZE(figures->live_bytes), SIZE(figures->idle_bytes));
    }
    totals_text_peak(terminal, report, 0, "");
    totals_text_end(terminal, report);
}

// Prints the heading if `scope` is NULL.
static void print_scope(const struct terminal *terminal, const struct columns *columns,
                        int name_width, const struct report_scope *scope) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    for (size_t i = 0; i < columns->count; i++)
        columns_print_cell(out, &columns->items[i], scope);
    OWNED_TEXT *figures = buffer_take(&buffer);
    terminal_line(terminal, scope ? STYLE_PLAIN : STYLE_FAINT, "%-*s%s", name_width,
                  scope ? scope->name : "scope", figures);
}

void totals_text_scopes(const struct terminal *terminal, const struct report *report) {
    size_t longest = strlen("cpu:0/workspace/global");
    for (size_t i = 0; i < report->scopes.count; i++)
        longest = max_u64(longest, strlen(report->scopes.items[i].name));
    int width = (int)min_u64(longest, terminal->columns);
    bool shows_idle = report->totals.resident_idle_bytes.known;
    OWNED_REGION region = {0};
    struct columns columns = columns_of(&region, &schema_report_scope);
    columns_find(&columns, "peak_held_bytes")->is_hidden = true; // to fit 80 columns
    columns_find(&columns, shows_idle ? "held_bytes" : "resident_idle_bytes")->is_hidden = true;
    columns_find(&columns, "resident_idle_bytes")->unknown = "unknown";
    print_scope(terminal, &columns, width, NULL);
    for (size_t i = 0; i < report->scopes.count; i++) {
        struct report_scope scope = report->scopes.items[i];
        if (!scope.resident_idle_bytes.known && !str_starts_with_any(scope.name, STR_LIST("cpu:")))
            scope.resident_idle_bytes = report_known(scope.figures.idle_bytes);
        print_scope(terminal, &columns, width, &scope);
    }
}

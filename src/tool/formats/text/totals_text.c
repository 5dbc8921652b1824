// On the CPU, held less in use counts rounding and pages that were never touched. So "idle" is
// shown there only where its resident bytes were measured, and "held" otherwise.
#include "tool/formats/text/totals_text.h"

#include "common/base/size.h"
#include "tool/model/str.h"

#include <inttypes.h>
#include <string.h>

static const char *name_end(const struct report *report) {
    return report->phase ? "At its end" : report->running ? "Now" : "At the end";
}

static void print_end(const struct terminal *terminal, const struct report *report) {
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

static void print_peak(const struct terminal *terminal, const char *title,
                       struct report_device device) {
    terminal_line(terminal, STYLE_HEADING, "%s peak %s at %.2f s   most held %s", title,
                  SIZE(device.figures.peak_bytes), device.peak_seconds,
                  SIZE(report_peak_of(&device.figures, GAUGE_HELD)));
}

void totals_text_lines(const struct terminal *terminal, const struct report *report) {
    for (size_t i = 0; i < report->devices.count; i++) {
        const struct report_device *device = &report->devices.items[i];
        print_peak(terminal, device->name, *device);
        terminal_line(terminal, STYLE_PLAIN, "%s: in use %s   idle %s", name_end(report),
                      SIZE(device->figures.live_bytes), SIZE(device->figures.idle_bytes));
    }
    print_peak(terminal, report->devices.count ? "TVM's CPU" : "TVM's",
               report_device_at(report, 0));
    print_end(terminal, report);
}

static struct size_text idle_of(const struct report_scope *scope) {
    if (scope->resident_idle_bytes.known)
        return size_format(scope->resident_idle_bytes.value);
    bool is_cpu = str_starts_with_any(scope->name, STR_LIST("cpu:"));
    return is_cpu ? (struct size_text){"unknown"} : size_format(scope->figures.idle_bytes);
}

void totals_text_scopes(const struct terminal *terminal, const struct report *report) {
    size_t longest = strlen("cpu:0/workspace/global");
    for (size_t i = 0; i < report->scopes.count; i++)
        longest = max_u64(longest, strlen(report->scopes.items[i].name));
    int width = (int)min_u64(longest, terminal->columns);
    bool shows_idle = report->totals.resident_idle_bytes.known;
    terminal_line(terminal, STYLE_FAINT, "%-*s %10s %10s %10s %10s %12s", width, "scope", "at peak",
                  "own peak", "still live", shows_idle ? "idle" : "held", "allocations");
    for (size_t i = 0; i < report->scopes.count; i++) {
        const struct report_scope *scope = &report->scopes.items[i];
        terminal_line(terminal, STYLE_PLAIN, "%-*s %10s %10s %10s %10s %12" PRIu64, width,
                      scope->name, SIZE(scope->bytes_at_peak), SIZE(scope->figures.peak_bytes),
                      SIZE(scope->figures.live_bytes),
                      shows_idle ? idle_of(scope).text : SIZE(scope->figures.held_bytes),
                      scope->figures.allocations);
    }
}

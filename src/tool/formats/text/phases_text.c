// If there are too many phases, the first and the latest ones are shown.
#include "tool/formats/text/phases_text.h"

#include "common/base/size.h"
#include "tool/formats/text/changes_text.h"
#include "tool/model/str.h"

#include <inttypes.h>

#define ROW "%9s %7s %11s %11s %11s %11s  "

// ">=" marks a peak that may have been higher.
static char *rss_of(const struct report_phase *phase) {
    if (!phase->peak_rss_bytes.known)
        return str_copy("unknown");
    bool is_sure = phase->peak_rss_bound_bytes.value <= phase->peak_rss_bytes.value;
    return str_format("%s%s", is_sure ? "" : ">=", SIZE(phase->peak_rss_bytes.value));
}

static char *remarks_on(const struct report_phase *phase) {
    OWNED_TEXT *visits = str_format(", entered %" PRIu64 " times", phase->visits);
    return str_format("%s%s", phase->visits > 1 ? visits : "",
                      phase->incomplete ? ", incomplete" : "");
}

// Goes below the phase's row.
static void print_device(const struct terminal *terminal, const struct report_device *device) {
    if (!device->figures.peak_held_bytes)
        return;
    OWNED_TEXT *growth = changes_text_size(device->growth_bytes);
    OWNED_TEXT *name =
        str_format("  on %s, most held %s", device->name, SIZE(device->figures.peak_held_bytes));
    terminal_row(terminal, STYLE_PLAIN, name, ROW, "", "", "", "", SIZE(device->figures.peak_bytes),
                 growth);
}

static void print_phase(const struct terminal *terminal, const struct report_phase *phase) {
    OWNED_TEXT *start = str_format("%.2f s", phase->start_seconds);
    OWNED_TEXT *calls = str_format("%" PRIu64, phase->totals.calls.value);
    OWNED_TEXT *rss = rss_of(phase);
    OWNED_TEXT *growth = changes_text_size(phase->growth_bytes);
    OWNED_TEXT *remarks = remarks_on(phase);
    OWNED_TEXT *rss_growth = changes_text_size(phase->rss_growth_bytes);
    OWNED_TEXT *name =
        str_format("%s%s%s", phase->name, remarks, report_phase_has_leak(phase) ? ", leaks" : "");
    terminal_row(terminal, STYLE_PLAIN, name, ROW, start, calls, rss, rss_growth,
                 SIZE(phase->peak_bytes), growth);
    for (size_t i = 0; i < phase->devices.count; i++)
        print_device(terminal, &phase->devices.items[i]);
}

void phases_text_table(const struct terminal *terminal, const struct report *report, size_t max) {
    size_t count = report->phases.count;
    size_t left_out = excess(count, max);
    if (count < 2)
        return;
    terminal_gap(terminal);
    terminal_line(terminal, STYLE_FAINT, ROW "phase", "from", "calls", "peak RSS", "RSS growth",
                  "TVM's peak", "growth");
    print_phase(terminal, &report->phases.items[0]);
    if (left_out)
        terminal_line(terminal, STYLE_FAINT, "... %zu more; --top 0 shows all", left_out);
    for (size_t i = 1 + left_out; i < count; i++)
        print_phase(terminal, &report->phases.items[i]);
}

// Such as "+4.0 KiB, and +1.0 MiB on cuda:0".
static char *describe_growth(const struct report_phase *phase) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    OWNED_TEXT *on_cpu = changes_text_size(phase->growth_bytes);
    fputs(on_cpu, out);
    for (size_t i = 0; i < phase->devices.count; i++) {
        OWNED_TEXT *growth = changes_text_size(phase->devices.items[i].growth_bytes);
        fprintf(out, ", and %s on %s", growth, phase->devices.items[i].name);
    }
    return buffer_take(&buffer);
}

void phases_text_heading(const struct terminal *terminal, const struct report *report) {
    const struct report_phase *phase =
        report->phase ? report_find_phase(report, report->phase) : NULL;
    if (!phase)
        return;
    OWNED_TEXT *remarks = remarks_on(phase);
    OWNED_TEXT *growth = describe_growth(phase);
    uint64_t calls = phase->totals.calls.value;
    terminal_wrap(terminal, STYLE_HEADING,
                  "The phase '%s' alone: %.2f to %.2f s%s, %" PRIu64 " call%s, growth %s",
                  phase->name, phase->start_seconds, phase->end_seconds, remarks, calls,
                  str_plural(calls), growth);
    if (phase->peak_rss_bound_bytes.value > phase->peak_rss_bytes.value)
        terminal_wrap(terminal, STYLE_PLAIN, "Its RSS may have reached %s unseen.",
                      SIZE(phase->peak_rss_bound_bytes.value));
}

// Lays the report out to fit one screen.
#include "report/text.h"

#include "base/size.h"
#include "report/names.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_FINDINGS = 4, FRAMES_SHOWN = 3 };

#define BYTES(object, key) SIZE(number(object, key))

static const char *state_of(const json_t *report) {
    return flag(report, "finished")  ? "finished"
           : flag(report, "running") ? "running"
                                     : "killed or left by _exit";
}

bool text_has_content(const json_t *report) {
    return json_array_size(json_object_get(report, "sites")) > 0;
}

static void print_notices(const struct terminal *terminal, const json_t *report) {
    const json_t *warnings = json_object_get(report, "warnings");
    const json_t *findings = json_object_get(report, "findings");
    EACH(finding, findings) {
        if (finding_index < MOST_FINDINGS)
            terminal_wrap(terminal, STYLE_ALERT, "%s: %s", text(finding, "kind"),
                          text(finding, "message"));
    }
    if (json_array_size(findings) > MOST_FINDINGS)
        terminal_line(terminal, STYLE_ALERT,
                      "... and %zu more findings in the HTML and JSON reports",
                      json_array_size(findings) - MOST_FINDINGS);
    EACH(warning, warnings) {
        terminal_wrap(terminal, STYLE_PLAIN, "warning: %s", json_string_value(warning));
    }
    if (json_array_size(findings) + json_array_size(warnings))
        terminal_gap(terminal);
}

static void print_totals(const struct terminal *terminal, const json_t *report) {
    const json_t *totals = json_object_get(report, "totals");
    const json_t *devices = json_object_get(report, "devices");
    bool measured = number(totals, "peak_rss_bytes");
    terminal_line(terminal, STYLE_HEADING, "%speak %s   in use %s   idle %s   other %s",
                  json_array_size(devices) ? "cpu      " : "", BYTES(totals, "peak_bytes"),
                  BYTES(totals, "live_bytes"), BYTES(totals, "idle_bytes"),
                  measured ? BYTES(totals, "other_bytes") : "unknown");
    EACH(device, devices) {
        terminal_line(terminal, STYLE_HEADING, "%-8s peak %s   in use %s   idle %s",
                      text(device, "name"), BYTES(device, "peak_bytes"),
                      BYTES(device, "live_bytes"), BYTES(device, "idle_bytes"));
    }
    OWNED_TEXT *inherited = model_format("   inherited %s", BYTES(totals, "inherited_bytes"));
    terminal_line(terminal, STYLE_PLAIN, "most held %s   peak RSS %s%s",
                  BYTES(totals, "peak_held_bytes"),
                  measured ? BYTES(totals, "peak_rss_bytes") : "unknown",
                  flag(report, "forked") ? inherited : "");
}

static void print_scopes(const struct terminal *terminal, const json_t *report) {
    const json_t *scopes = json_object_get(report, "scopes");
    int width = (int)strlen("cpu:0/workspace/global");
    EACH(scope, scopes) {
        width =
            (int)min_u64(max_u64((uint64_t)width, strlen(text(scope, "name"))), terminal->columns);
    }
    terminal_line(terminal, STYLE_FAINT, "%-*s %10s %10s %10s %10s %12s", width, "scope", "at peak",
                  "own peak", "in use", "idle", "allocations");
    EACH(scope, scopes) {
        terminal_line(terminal, STYLE_PLAIN, "%-*s %10s %10s %10s %10s %12" PRIu64, width,
                      text(scope, "name"), BYTES(scope, "bytes_at_peak"),
                      BYTES(scope, "peak_bytes"), BYTES(scope, "live_bytes"),
                      BYTES(scope, "idle_bytes"), number(scope, "allocations"));
    }
}

void text_summary(const struct terminal *terminal, const json_t *report) {
    terminal_line(terminal, STYLE_HEADING, "tvmem: %s", text_or(report, "command", "?"));
    terminal_line(terminal, STYLE_FAINT, "pid %" PRIu64 ", %s; allocator %s, workspace %s",
                  number(report, "pid"), state_of(report), text_or(report, "allocator", "?"),
                  text_or(report, "workspace_allocator", "?"));
    terminal_gap(terminal);
    print_notices(terminal, report);
    if (text_has_content(report)) {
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

static void print_site(const struct terminal *terminal, const json_t *site, const char *key) {
    OWNED_TEXT *block = names_block(site);
    OWNED_TEXT *stack = names_stack(site, FRAMES_SHOWN);
    const char *op = flag(site, "overflow") ? "(sites beyond the table)" : text(site, "operator");
    uint64_t count = number(site, "allocations");
    OWNED_TEXT *origin = flag(site, "inherited") ? model_format("inherited")
                                                 : model_format("%" PRIu64 " allocation%s", count,
                                                                count == 1 ? "" : "s");
    terminal_line(terminal, STYLE_PLAIN, "%10s  %s%s%s, %s, largest %s", BYTES(site, key),
                  op ? op : "", op ? ": " : "", text(site, "scope"), origin,
                  block ? block : BYTES(site, "largest_bytes"));
    // The user's own line may lie beyond the frames that fit.
    const char *location = text(site, "location");
    bool beyond = stack && location && !strstr(stack, location);
    OWNED_TEXT *innermost = beyond ? names_stack(site, 1) : NULL;
    if (beyond)
        terminal_line(terminal, STYLE_FAINT, "%10s  %s < ... < %s", "", innermost, location);
    else if (stack)
        terminal_line(terminal, STYLE_FAINT, "%10s  %s", "", stack);
}

void text_sites(const struct terminal *terminal, const json_t *report, const char *device,
                const char *key, size_t top) {
    OWNED_JSON *sites = model_sorted(json_object_get(report, "sites"), key, "largest_bytes");
    size_t count = 0;
    uint64_t rest = 0;
    EACH(site, sites) {
        OWNED_TEXT *own = groups_device_of(site);
        if (!number(site, key) || (device && strcmp(own, device) != 0))
            continue;
        if (count++ < top)
            print_site(terminal, site, key);
        else
            rest += number(site, key);
    }
    if (count > top)
        terminal_line(terminal, STYLE_PLAIN, "%10s  in %zu more site%s", SIZE(rest), count - top,
                      count - top == 1 ? "" : "s");
    if (!count)
        terminal_line(terminal, STYLE_PLAIN, "%10s", "nothing");
}

void text_groups(const struct terminal *terminal, const json_t *report, enum grouping by,
                 const char *key, size_t top) {
    OWNED_JSON *unsorted = groups_build(report, by);
    OWNED_JSON *groups = model_sorted(unsorted, key, "bytes_at_peak");
    terminal_line(terminal, STYLE_FAINT, "%10s %5s %10s %10s %11s  %s", "at peak", "share",
                  "in use", "largest", "allocations", grouping_names[by]);
    EACH(group, groups) {
        if (group_index >= top)
            continue;
        const char *device = text(group, "device");
        uint64_t peak = number(groups_device_totals(report, device), "peak_bytes");
        bool tagged = by != BY_SCOPE && json_array_size(json_object_get(report, "devices"));
        terminal_line(terminal, STYLE_PLAIN, "%10s %4.0f%% %10s %10s %11" PRIu64 "  %s%s%s",
                      BYTES(group, "bytes_at_peak"),
                      peak ? 100 * real(group, "bytes_at_peak") / (double)peak : 0,
                      BYTES(group, "live_bytes"), BYTES(group, "largest_bytes"),
                      number(group, "allocations"), tagged ? device : "", tagged ? "  " : "",
                      text(group, "name"));
    }
    if (json_array_size(groups) > top)
        terminal_line(terminal, STYLE_FAINT, "... and %zu more", json_array_size(groups) - top);
}

void text_report(const struct terminal *terminal, const json_t *report, enum grouping by,
                 size_t top) {
    text_summary(terminal, report);
    if (!text_has_content(report))
        return;
    terminal_gap(terminal);
    if (by != BY_SITE) {
        text_groups(terminal, report, by, "bytes_at_peak", top);
        return;
    }
    terminal_line(terminal, STYLE_HEADING, "At the peak");
    text_sites(terminal, report, NULL, "bytes_at_peak", top);
    terminal_line(terminal, STYLE_HEADING, "Still live");
    text_sites(terminal, report, NULL, "live_bytes", top);
}

void text_processes(const struct terminal *terminal, const json_t *reports) {
    uint64_t peak = 0;
    uint64_t live = 0;
    uint64_t allocations = 0;
    terminal_line(terminal, STYLE_HEADING, "%zu processes", json_array_size(reports));
    terminal_line(terminal, STYLE_FAINT, "%8s %10s %10s %10s %12s  %s", "pid", "peak", "in use",
                  "inherited", "allocations", "command");
    EACH(report, reports) {
        const json_t *totals = json_object_get(report, "totals");
        terminal_line(terminal, STYLE_PLAIN, "%8" PRIu64 " %10s %10s %10s %12" PRIu64 "  %s",
                      number(report, "pid"), BYTES(totals, "peak_bytes"),
                      BYTES(totals, "live_bytes"), BYTES(totals, "inherited_bytes"),
                      number(totals, "allocations"), text_or(report, "command", "?"));
        peak += excess(number(totals, "peak_bytes"), number(totals, "inherited_bytes_at_peak"));
        live += excess(number(totals, "live_bytes"), number(totals, "inherited_bytes"));
        allocations += number(totals, "allocations");
    }
    terminal_line(terminal, STYLE_HEADING, "%8s %10s %10s %10s %12" PRIu64, "sum", SIZE(peak),
                  SIZE(live), "", allocations);
    terminal_wrap(
        terminal, STYLE_FAINT,
        "The sum counts inherited bytes once. The peaks may not have come at the same time.");
}

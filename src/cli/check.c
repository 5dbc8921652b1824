// `tvmem check`: a gate for CI.
#include "base/size.h"
#include "cli/cli.h"
#include "cli/verbs.h"
#include "report/formats/changes_text.h"
#include "report/formats/text.h"
#include "report/model/str.h"
#include "report/model/tvm_names.h"

#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: tvmem check [options] FILE\n\n"
    "Checks a ledger or a JSON report. The status is 0 if every condition holds, 1 if one is\n"
    "exceeded, and 2 if it could not be checked. Peaks are checked on each device.\n\n"
    "  --max-peak SIZE  the most bytes in use at once, such as 512M\n"
    "  --no-leaks       there must be no 'leak' finding\n"
    "  --baseline FILE  the peak must not pass that of an earlier run\n"
    "  --tolerance N    by how much it may: a percentage such as 5%, or a size (default 0)\n\n"
    "Example:\n  tvmem check --no-leaks --baseline main.json --tolerance 5% branch.ledger\n";

enum { SITES_NAMED = 5 };

struct gate {
    struct terminal terminal;
    const struct report *report, *baseline;
    bool has_max_peak, no_leaks;
    uint64_t max_peak, tolerance_bytes;
    double tolerance_percent;
};

static void parse_tolerance(const char *value, struct gate *gate) {
    char *rest;
    double amount = strtod(value, &rest);
    bool numeric = rest != value && amount >= 0 && amount <= 1e6;
    rest += strspn(rest, " ");
    gate->tolerance_percent = 0;
    gate->tolerance_bytes = 0;
    if (numeric && *rest == '%' && !rest[1 + strspn(rest + 1, " ")])
        gate->tolerance_percent = amount;
    // A bare 5 or 0.05 could mean bytes, a fraction or a percentage.
    else if ((!*rest && amount != 0) || !size_parse(value, &gate->tolerance_bytes))
        cli_fail("--tolerance '%s' is not valid: expected a percentage such as 5%%, or a size with "
                 "its unit such as 10M",
                 value);
}

static bool verdict(const struct gate *gate, bool holds, const char *device, uint64_t peak,
                    const char *bound) {
    terminal_wrap(&gate->terminal, holds ? STYLE_PLAIN : STYLE_ALERT,
                  "%s: the %s peak of %s (%lu bytes) is %s %s", holds ? "ok" : "FAILED", device,
                  SIZE(peak), peak, holds ? "within" : "over", bound);
    return holds;
}

static bool check_max_peak(const struct gate *gate, const char *device, uint64_t peak) {
    OWNED_TEXT *bound = str_format("the limit of %s", SIZE(gate->max_peak));
    bool holds = verdict(gate, peak <= gate->max_peak, device, peak, bound);
    if (!holds)
        text_sites(&gate->terminal, gate->report, device, MOMENT_PEAK, SITES_NAMED);
    return holds;
}

static void print_grown_sites(const struct gate *gate, const char *device) {
    OWNED_REGION region = {0};
    struct changes changes = changes_build(&region, gate->baseline, gate->report, BY_SITE);
    uint32_t kept = 0;
    for (size_t i = 0; i < changes.count; i++) {
        const struct change *change = &changes.items[i];
        if (changes_at(change, MOMENT_PEAK) > 0 && strcmp(change->device, device) == 0)
            changes.items[kept++] = *change;
    }
    changes.count = kept;
    changes_text_table(&gate->terminal, &changes, "site", SITES_NAMED);
}

static bool check_baseline(const struct gate *gate, const char *device, uint64_t peak) {
    uint64_t earlier = report_device_peak(gate->baseline, device);
    double share = (double)earlier * gate->tolerance_percent / 100;
    uint64_t allowance =
        share < (double)INT64_MAX ? gate->tolerance_bytes + (uint64_t)share : INT64_MAX;
    OWNED_TEXT *bound = str_format("the baseline's %s plus %s", SIZE(earlier), SIZE(allowance));
    if (verdict(gate, excess(peak, earlier) <= allowance, device, peak, bound))
        return true;
    print_grown_sites(gate, device);
    return false;
}

static bool check_device(const struct gate *gate, const char *device) {
    uint64_t peak = report_device_peak(gate->report, device);
    bool within_limit = !gate->has_max_peak || check_max_peak(gate, device, peak);
    return (!gate->baseline || check_baseline(gate, device, peak)) && within_limit;
}

static bool has_overflow(const struct report *report) {
    for (size_t i = 0; i < report->sites.count; i++)
        if (report->sites.items[i].overflow)
            return true;
    return false;
}

static int check_leaks(const struct gate *gate) {
    bool leaks = false;
    for (size_t i = 0; i < gate->report->findings.count; i++) {
        const struct report_finding *finding = &gate->report->findings.items[i];
        if (strcmp(finding->kind, "leak") == 0) {
            terminal_wrap(&gate->terminal, STYLE_ALERT, "FAILED: leak: %s", finding->message);
            leaks = true;
        }
    }
    if (leaks)
        return STATUS_EXCEEDED;
    if (has_overflow(gate->report)) {
        cli_say("cannot check for leaks: the site table was full; raise --sites and run again");
        return STATUS_ERROR;
    }
    terminal_line(&gate->terminal, STYLE_PLAIN, "ok: no leak was found");
    return STATUS_OK;
}

static struct report *load_checkable(const char *path) {
    struct report *report = cli_load(path);
    if (!report_sees_data(report))
        cli_fail(
            "cannot check with %s: no hook attached to TVM's tensors, so its figures mean nothing",
            path);
    return report;
}

int check_main(int argc, char **argv) {
    static const struct option options[] = {
        {"max-peak", required_argument, NULL, 'p'}, {"no-leaks", no_argument, NULL, 'l'},
        {"baseline", required_argument, NULL, 'b'}, {"tolerance", required_argument, NULL, 't'},
        {"help", no_argument, NULL, 'h'},           {0}};
    struct gate gate = {.terminal = terminal_for(stdout)};
    const char *baseline_path = NULL;
    bool has_tolerance = false;
    for (int found; (found = cli_option(argc, argv, "", options, help)) != -1;) {
        if (found == 'p')
            gate.max_peak = cli_size("--max-peak", optarg);
        else if (found == 'b')
            baseline_path = optarg;
        else if (found == 't')
            parse_tolerance(optarg, &gate);
        gate.has_max_peak |= found == 'p';
        gate.no_leaks |= found == 'l';
        has_tolerance |= found == 't';
    }
    if (argc - optind != 1)
        cli_fail("check needs one file, as in 'tvmem check --max-peak 512M model.ledger'");
    if (has_tolerance && !baseline_path)
        cli_fail("--tolerance goes with --baseline");
    if (!gate.has_max_peak && !gate.no_leaks && !baseline_path)
        cli_fail("nothing to check: give --max-peak, --no-leaks or --baseline");
    OWNED_REPORT *report = load_checkable(argv[optind]);
    OWNED_REPORT *baseline = baseline_path ? load_checkable(baseline_path) : NULL;
    gate.report = report;
    gate.baseline = baseline;

    if (!report->finished)
        terminal_wrap(
            &gate.terminal, STYLE_PLAIN,
            "note: the process has not reached a normal exit; this checks what it did until then");
    bool holds = check_device(&gate, tvm_names_cpu);
    for (size_t i = 0; i < report->devices.count; i++)
        holds &= check_device(&gate, report->devices.items[i].name);
    int status = gate.no_leaks ? check_leaks(&gate) : STATUS_OK;
    cli_flush(stdout, "standard output");
    return holds ? status : STATUS_EXCEEDED;
}

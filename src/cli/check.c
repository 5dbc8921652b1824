// `tvmem check`: a gate for CI.
#include "base/size.h"
#include "cli/cli.h"
#include "report/changes.h"
#include "report/text.h"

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
    const json_t *report, *baseline;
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
    OWNED_TEXT *bound = model_format("the limit of %s", SIZE(gate->max_peak));
    bool holds = verdict(gate, peak <= gate->max_peak, device, peak, bound);
    if (!holds)
        text_sites(&gate->terminal, gate->report, device, "bytes_at_peak", SITES_NAMED);
    return holds;
}

static bool check_baseline(const struct gate *gate, const char *device, uint64_t peak) {
    uint64_t earlier = number(groups_device_totals(gate->baseline, device), "peak_bytes");
    double share = (double)earlier * gate->tolerance_percent / 100;
    uint64_t allowance =
        share < (double)INT64_MAX ? gate->tolerance_bytes + (uint64_t)share : INT64_MAX;
    OWNED_TEXT *bound = model_format("the baseline's %s plus %s", SIZE(earlier), SIZE(allowance));
    if (verdict(gate, excess(peak, earlier) <= allowance, device, peak, bound))
        return true;
    OWNED_JSON *changes = changes_build(gate->baseline, gate->report, BY_SITE);
    OWNED_JSON *grown = json_array();
    EACH(change, changes) {
        if (changes_value(change, "peak_change") > 0 && text_is(change, "device", device))
            json_array_append(grown, change);
    }
    changes_print(&gate->terminal, grown, "site", SITES_NAMED);
    return false;
}

static bool check_device(const struct gate *gate, const char *device) {
    uint64_t peak = number(groups_device_totals(gate->report, device), "peak_bytes");
    bool within_limit = !gate->has_max_peak || check_max_peak(gate, device, peak);
    return (!gate->baseline || check_baseline(gate, device, peak)) && within_limit;
}

static int check_leaks(const struct gate *gate) {
    int status = STATUS_OK;
    const json_t *findings = json_object_get(gate->report, "findings");
    const json_t *sites = json_object_get(gate->report, "sites");
    EACH(finding, findings) {
        if (text_is(finding, "kind", "leak")) {
            terminal_wrap(&gate->terminal, STYLE_ALERT, "FAILED: leak: %s",
                          text(finding, "message"));
            status = STATUS_EXCEEDED;
        }
    }
    EACH(site, sites) {
        if (status == STATUS_OK && flag(site, "overflow")) {
            cli_say("cannot check for leaks: the site table was full; raise --sites and run again");
            status = STATUS_ERROR;
        }
    }
    if (status == STATUS_OK)
        terminal_line(&gate->terminal, STYLE_PLAIN, "ok: no leak was found");
    return status;
}

static json_t *load_checkable(const char *path) {
    json_t *report = cli_load(path);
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
    OWNED_JSON *report = load_checkable(argv[optind]);
    OWNED_JSON *baseline = baseline_path ? load_checkable(baseline_path) : NULL;
    gate.report = report;
    gate.baseline = baseline;

    if (!flag(report, "finished"))
        terminal_wrap(
            &gate.terminal, STYLE_PLAIN,
            "note: the process has not reached a normal exit; this checks what it did until then");
    bool holds = check_device(&gate, "cpu");
    const json_t *devices = json_object_get(report, "devices");
    EACH(device, devices) {
        holds &= check_device(&gate, text(device, "name"));
    }
    int status = gate.no_leaks ? check_leaks(&gate) : STATUS_OK;
    cli_flush(stdout, "standard output");
    return holds ? status : STATUS_EXCEEDED;
}

// `tvmem check`: a gate for CI. This file reads the options and loads the runs; gate.c checks them.
#include "common/base/size.h"
#include "tool/analysis/run/run.h"
#include "tool/cli.h"
#include "tool/commands/check/baseline.h"
#include "tool/commands/check/gate.h"
#include "tool/commands/verbs.h"
#include "tool/gather.h"
#include "tool/load.h"
#include "tool/model/names.h"
#include "tool/model/str.h"
#include "tool/supervise/finalize.h"

#include <stdlib.h>
#include <string.h>

static const char help[] =
    "Usage: tvmem check [options] FILE...\n\n"
    "Checks the whole run that each ledger or JSON report came from. The status is 0 if every\n"
    "condition holds, 1 if one is exceeded, and 2 if the evidence is not there, as after a crash.\n"
    "A peak of several processes is the most that they held at one moment, with shared bytes\n"
    "counted once.\n\n"
    "  --max-rss SIZE   the peak RSS with the run's shared memory, such as 1G\n"
    "  --max-peak SIZE  the most of TVM's bytes in use at once, on each device\n"
    "  --max-held SIZE  the most held at once, in use or idle in a pool, on each device\n"
    "  --no-leaks       memory must have stopped rising\n"
    "  --baseline FILE  TVM's peak must not pass that of an earlier run\n"
    "  --rss            nor must the peak RSS, less libraries' clean pages\n"
    "  --tolerance N    by how much they may: a percentage such as 5%, or a size (default 0)\n"
    "  --phase NAME     judge that phase alone, in the baseline too\n"
    "  --sysroot DIR    take names from this copy of another machine's binaries\n\n"
    "Example:\n  tvmem check --max-rss 1G --no-leaks model.ledger\n"
    "  tvmem check --baseline main.json --rss --tolerance 5% branch.ledger\n";

struct runs {
    LIST_OF(struct gate_input);
};

static void parse_tolerance(const char *value, struct gate *gate) {
    char *rest;
    double amount = strtod(value, &rest);
    bool numeric = rest != value && amount >= 0 && amount <= 1e6;
    rest += strspn(rest, " ");
    gate->tolerance = (struct tolerance){0};
    if (numeric && *rest == '%' && !rest[1 + strspn(rest + 1, " ")])
        gate->tolerance.percent = amount;
    // A bare 5 or 0.05 could mean bytes, a fraction or a percentage.
    else if ((!*rest && amount != 0) || !size_parse(value, &gate->tolerance.bytes))
        cli_fail("--tolerance '%s' is not valid: expected a percentage such as 5%%, or a size with "
                 "its unit such as 10M",
                 value);
}

// Each is NULL if it was not given.
struct names {
    char *baseline, *phase;
};

static struct names parse_options(int argc, char **argv, struct gate *gate) {
    static const struct option options[] = {{"max-peak", required_argument, NULL, 'p'},
                                            {"max-held", required_argument, NULL, 'd'},
                                            {"max-rss", required_argument, NULL, 'm'},
                                            {"no-leaks", no_argument, NULL, 'l'},
                                            {"baseline", required_argument, NULL, 'b'},
                                            {"rss", no_argument, NULL, 'r'},
                                            {"tolerance", required_argument, NULL, 't'},
                                            {"phase", required_argument, NULL, 'f'},
                                            {"sysroot", required_argument, NULL, 's'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    char *baseline = NULL;
    char *phase = NULL;
    bool has_tolerance = false;
    for (int found; (found = cli_option(argc, argv, "", options, help)) != -1;) {
        if (found == 'p')
            gate->max_peaks[GAUGE_IN_USE] = report_known(cli_size("--max-peak", optarg));
        else if (found == 'd')
            gate->max_peaks[GAUGE_HELD] = report_known(cli_size("--max-held", optarg));
        else if (found == 'm')
            gate->max_rss = report_known(cli_size("--max-rss", optarg));
        else if (found == 'b')
            baseline = optarg;
        else if (found == 'f')
            phase = optarg;
        else if (found == 's')
            cli_sysroot(optarg);
        else if (found == 't')
            parse_tolerance(optarg, gate);
        gate->no_leaks |= found == 'l';
        gate->compares_rss |= found == 'r';
        has_tolerance |= found == 't';
    }
    if (optind == argc)
        cli_fail("check needs a file, as in 'tvmem check --max-rss 1G model.ledger'");
    if ((has_tolerance || gate->compares_rss) && !baseline)
        cli_fail("%s goes with --baseline", has_tolerance ? "--tolerance" : "--rss");
    if (!gate_limits_peaks(gate) && !gate->max_rss.known && !gate->no_leaks && !baseline)
        cli_fail(
            "nothing to check: give --max-rss, --max-peak, --max-held, --no-leaks or --baseline");
    return (struct names){.baseline = baseline, .phase = phase};
}

// `phase` may be NULL.
static struct reports load_all(struct region *region, char *const *paths, size_t count,
                               const char *phase, bool is_baseline) {
    struct reports reports = {0};
    struct symbols *symbols = symbols_open();
    for (size_t i = 0; i < count; i++) {
        struct error error;
        struct report *report = load_path(paths[i], symbols, false, &error);
        if (!report)
            cli_fail("cannot read %s: %s", paths[i], error.text);
        report_drop_json(report);
        *LIST_ADD(region, &reports) = report;
    }
    gather_runs(&reports, paths, symbols, finalize_live_run);
    symbols_close(symbols);
    for (size_t i = 0; i < count; i++) {
        if (is_baseline)
            baseline_apply_edits(reports.items[i], paths[i], phase);
        if (phase)
            reports.items[i] = cli_narrow_run_to_phase(reports.items[i], paths[i], phase);
        run_include_own(reports.items[i]);
    }
    return reports;
}

// A stored report may be of one phase.
static bool is_of_same_phase(const struct report *a, const struct report *b) {
    return strcmp(str_or(a->phase, ""), str_or(b->phase, "")) == 0;
}

static bool is_same_run_and_phase(const struct report *a, const struct report *b) {
    return run_is_same(&a->run, &b->run) && is_of_same_phase(a, b);
}

static struct gate_input input_of(struct region *region, const char *path, struct report *report) {
    OWNED_TEXT *allocator = names_allocator(report);
    return (struct gate_input){
        .path = path, .report = report, .allocator = region_text(region, allocator)};
}

// Merges the reports that belong to the same run and phase.
static struct runs join_runs(struct region *region, const struct reports *reports,
                             char *const *paths) {
    struct runs runs = {0};
    for (size_t i = 0; i < reports->count; i++) {
        struct report *report = reports->items[i];
        size_t at = 0;
        while (at < runs.count && !is_same_run_and_phase(runs.items[at].report, report))
            at++;
        if (at < runs.count)
            run_merge(runs.items[at].report, &report->run);
        else
            *LIST_ADD(region, &runs) = input_of(region, paths[i], report);
    }
    return runs;
}

int check_main(int argc, char **argv) {
    struct gate gate = {.terminal = terminal_for(stdout)};
    struct names names = parse_options(argc, argv, &gate);
    OWNED_REGION region = {0};
    struct reports reports = load_all(&region, argv + optind, argc - optind, names.phase, false);
    struct runs runs = join_runs(&region, &reports, argv + optind);
    OWNED_REPORT *earlier =
        names.baseline ? load_all(&region, &names.baseline, 1, names.phase, true).items[0] : NULL;
    struct gate_input baseline =
        earlier ? input_of(&region, names.baseline, earlier) : (struct gate_input){0};
    baseline.is_baseline = true;
    for (size_t i = 0; earlier && i < runs.count; i++)
        if (!is_of_same_phase(earlier, runs.items[i].report))
            cli_fail("%s and %s are not of the same phase; name it with --phase", names.baseline,
                     runs.items[i].path);
    int status = STATUS_OK;
    for (size_t i = 0; i < runs.count; i++) {
        if (runs.count > 1)
            terminal_whole(&gate.terminal, STYLE_HEADING, "%s:", runs.items[i].path);
        status = gate_worse(status, gate_check(&gate, &runs.items[i], earlier ? &baseline : NULL));
    }
    report_free_all(&reports);
    cli_flush(stdout, "standard output");
    return status;
}

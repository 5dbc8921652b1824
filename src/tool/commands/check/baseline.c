// A peak has been edited if it differs from the sum of its details, which nobody edits by hand: the
// scopes' bytes at the peak, or the parts of the peak RSS.
#include "tool/commands/check/baseline.h"

#include "tool/analysis/run/run.h"
#include "tool/analysis/run/run_lists.h"
#include "tool/analysis/run/run_phases.h"
#include "tool/cli.h"
#include "tool/model/names.h"
#include "tool/model/str.h"
#include "tool/model/tvm_names.h"

#include <string.h>

enum { MAX_COPIES = 3 };

// Every place where the report holds one peak.
struct copies {
    uint64_t *own[MAX_COPIES];     // the process's; unused ones are NULL
    uint64_t recorded[MAX_COPIES]; // each of those before any edit, going by its details
    uint64_t *of_run;              // may be NULL
    const char *run_key;
    uint64_t run_tolerance; // by how much `of_run` may differ without an edit
};

struct baseline_file {
    const char *path;
    bool is_alone; // the run's figure covers only this process
};

static void reconcile(struct baseline_file file, const struct copies *copies) {
    uint64_t edited = UINT64_MAX;
    for (size_t i = 0; i < MAX_COPIES && copies->own[i]; i++)
        if (*copies->own[i] != copies->recorded[i])
            edited = min_u64(edited, *copies->own[i]);
    uint64_t *of_run = copies->of_run;
    if (edited != UINT64_MAX && of_run && !file.is_alone && *of_run != edited)
        cli_fail("%s has an edited peak for one process, but a baseline is of its whole run; edit "
                 "%s instead",
                 file.path, copies->run_key);
    if (of_run && file.is_alone &&
        distance_u64(*of_run, copies->recorded[0]) > copies->run_tolerance &&
        distance_u64(*of_run, copies->recorded[1]) > copies->run_tolerance)
        edited = min_u64(edited, *of_run);
    if (of_run && edited != UINT64_MAX)
        *of_run = edited;
    for (size_t i = 0; i < MAX_COPIES && copies->own[i]; i++)
        if (edited != UINT64_MAX)
            *copies->own[i] = edited;
        else if (of_run)
            *copies->own[i] = min_u64(*copies->own[i], *of_run);
}

// The device's peak, as the sum of its scopes. Returns `stated` if the file has no such details.
static uint64_t recorded_peak(const struct report_scopes *scopes, const char *device,
                              uint64_t stated) {
    uint64_t sum = 0;
    for (size_t i = 0; i < scopes->count; i++) {
        OWNED_TEXT *own = names_device_of_scope(scopes->items[i].name);
        if (strcmp(own, device) == 0)
            sum = report_capped_sum(sum, scopes->items[i].bytes_at_peak);
    }
    return sum ? sum : stated;
}

// The figures of a whole process, or of one phase of it.
struct section {
    struct report_totals *totals;
    struct report_rss_peak *rss_peak;
    struct report_devices *devices;
    const struct report_scopes *scopes;
    struct report_run *run;     // NULL if there is none
    struct report_phase *phase; // NULL for the whole process
    uint64_t pid;
};

// `adds_up` is false for a process that had not finished: allocations were under way when its
// ledger was read, so its scopes may not add up to its peak.
static void reconcile_device(struct baseline_file file, struct section section, const char *name,
                             uint64_t *peak, uint64_t *copy, bool adds_up) {
    struct report_run_device *device =
        section.run ? run_lists_find_device(section.run, name) : NULL;
    uint64_t recorded =
        adds_up || file.is_alone ? recorded_peak(section.scopes, name, *peak) : *peak;
    struct report_run_peak *of_run = device ? &device->peaks[GAUGE_IN_USE] : NULL;
    reconcile(file, &(struct copies){.own = {peak, copy},
                                     .recorded = {recorded, recorded},
                                     .of_run = of_run ? &of_run->bytes : NULL,
                                     .run_key = "run.devices[].peak_bytes"});
}

// The process's peak RSS before any edit, which the run's list of processes still has.
static uint64_t recorded_rss(struct section section) {
    for (size_t i = 0; section.run && i < section.run->processes.count; i++) {
        const struct report_process *process = &section.run->processes.items[i];
        if (process->pid == section.pid && process->ledger)
            return process->peak_rss_bytes.value;
    }
    return section.totals->peak_rss_bytes.value;
}

static void reconcile_rss(struct baseline_file file, struct section section) {
    struct report_run *run = section.run;
    uint64_t parts = 0;
    for (size_t i = 0; i < section.rss_peak->parts.count; i++)
        parts = report_capped_sum(parts, section.rss_peak->parts.items[i].bytes);
    uint64_t recorded = recorded_rss(section);
    uint64_t of_peak = section.rss_peak->bytes;
    uint64_t *of_phase = section.phase ? &section.phase->peak_rss_bytes.value : NULL;
    struct maybe_count before = run ? run->peak_rss_bytes : (struct maybe_count){0};
    reconcile(file,
              &(struct copies){.own = {&section.totals->peak_rss_bytes.value, &of_peak, of_phase},
                               .recorded = {recorded, parts ? parts : of_peak, recorded},
                               .of_run = before.known ? &run->peak_rss_bytes.value : NULL,
                               .run_key = "run.peak_rss_bytes",
                               .run_tolerance = recorded / RUN_RSS_ONE_PART_IN});
    if (!before.known || !run->peak_rss_bound_bytes.known)
        return;
    // If the upper bound was equal to the peak, it follows the peak. A bound that was set below the
    // peak is an edit too.
    uint64_t *bound = &run->peak_rss_bound_bytes.value;
    uint64_t peak = run->peak_rss_bytes.value;
    bool was_peak =
        file.is_alone && distance_u64(*bound, recorded) <= recorded / RUN_RSS_ONE_PART_IN;
    if (was_peak || *bound == before.value)
        *bound = peak;
    else if (*bound < peak && file.is_alone)
        run->peak_rss_bytes.value = section.totals->peak_rss_bytes.value = *bound;
}

static void reconcile_all(const char *path, const struct report *report, struct section section) {
    const struct report_run *whole = &report->run;
    struct baseline_file file = {.path = path, .is_alone = whole->ledger_count <= 1};
    reconcile_device(file, section, tvm_names_cpu, &section.totals->figures.peak_bytes,
                     section.phase ? &section.phase->peak_bytes : NULL, report->finished);
    for (size_t i = 0; i < section.devices->count; i++) {
        struct report_device *device = &section.devices->items[i];
        reconcile_device(file, section, device->name, &device->figures.peak_bytes, NULL,
                         report->finished);
    }
    file.is_alone = whole->process_count <= 1;
    reconcile_rss(file, section);
}

void baseline_apply_edits(struct report *baseline, const char *path, const char *phase_name) {
    struct report_run *run = baseline->run.id ? &baseline->run : NULL;
    struct section section = {.totals = &baseline->totals,
                              .rss_peak = &baseline->rss_peak,
                              .devices = &baseline->devices,
                              .scopes = &baseline->scopes,
                              .run = run,
                              .pid = baseline->pid};
    struct report_phase *phase =
        phase_name && !baseline->phase
            ? (struct report_phase *)report_find_phase(baseline, phase_name)
            : NULL;
    if (phase)
        section = (struct section){.totals = &phase->totals,
                                   .rss_peak = &phase->rss_peak,
                                   .devices = &phase->devices,
                                   .scopes = &phase->scopes,
                                   .run = run ? run_phases_find(run, phase_name) : NULL,
                                   .phase = phase,
                                   .pid = baseline->pid};
    reconcile_all(path, baseline, section);
}

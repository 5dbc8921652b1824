// Each text follows the words "not counted:" or "cannot check:".
#include "report/analysis/run_gaps.h"

#include "report/model/buffer.h"
#include "report/model/names.h"
#include "report/model/str.h"
#include "report/model/tvm_names.h"

#include <inttypes.h>
#include <string.h>

enum { TVM = SUBJECT_PEAK | SUBJECT_LEAKS, ALL = TVM | SUBJECT_RSS };

const struct run_gap_kind run_gap_kinds[GAP_COUNT] = {
    [GAP_UNSAVED] = {"unsaved", TVM, TVM, "a process could not save its ledger, or lost it"},
    [GAP_MISSING] = {"missing", ALL, TVM, "the ledger of a process is missing or cannot be read"},
    [GAP_UNOBSERVED] = {"unobserved", TVM, TVM, "a process loaded TVM without tvmem's library"},
    [GAP_NO_HOOK] = {"no-hook", TVM, TVM,
                     "no hook attached to TVM's tensors, so their figures mean nothing"},
    [GAP_FULL_TABLE] = {"full-table", SUBJECT_LEAKS, SUBJECT_LEAKS,
                        "the site table was full; raise --sites and run again"},
    [GAP_RUNNING] = {"running", ALL, 0,
                     "what is yet to come from a process that was still running"},
    [GAP_OUTLIVED] = {"outlived", SUBJECT_RSS, 0,
                      "what a process did after the command had ended, while it was still running"},
    [GAP_ALONE] = {"alone", ALL, 0, "any other process of its run"},
    [GAP_UNWATCHED] = {"unwatched", ALL, 0,
                       "any process without a ledger beside this one, as 'tvmem run' has not "
                       "measured the run"},
    [GAP_FORKS] = {"forks", ALL, 0,
                   "forked children that left no ledger here; they may never have used TVM"},
    [GAP_UNTIMED] = {"untimed", SUBJECT_PEAK, 0,
                     "the end of a process that was killed or left by _exit, so its bytes count "
                     "for the rest of the run"},
    [GAP_STALE_RSS] = {"stale-rss", SUBJECT_RSS, 0,
                       "the last moments of a process that was killed or left by _exit; nothing "
                       "watched it from outside, so its true peak RSS may be higher"},
    [GAP_INCOMPLETE_PHASE] = {"incomplete-phase", ALL, ALL,
                              "a ledger had no room for all of the phase's figures"},
    [GAP_PHASE_WITHOUT_CALLS] =
        {"no-calls", SUBJECT_LEAKS, SUBJECT_LEAKS,
         "TVM's memory grew in the phase, and no calls were counted by which to judge that"},
    // There it is --limit that refuses, as it was meant to, or else the request is beyond reason.
    [GAP_REFUSED_ON_CPU] = {"refused-cpu", SUBJECT_PEAK | SUBJECT_RSS, 0,
                            "a request for the CPU's memory that was refused"},
    [GAP_REFUSED_ON_DEVICE] = {"refused-device", SUBJECT_PEAK | SUBJECT_RSS, SUBJECT_PEAK,
                               "a device refused a request, so more was needed than it held"},
};

const struct run_gap_kind *run_gaps_kind(const struct report_gap *gap) {
    static const struct run_gap_kind newer = {.concerns = ALL, .blocks = ALL};
    for (size_t i = 0; i < GAP_COUNT; i++)
        if (strcmp(gap->kind, run_gap_kinds[i].name) == 0)
            return &run_gap_kinds[i];
    return &newer;
}

bool run_gaps_has(const struct report_run *run, enum run_gap gap) {
    for (size_t i = 0; i < run->gaps.count; i++)
        if (run_gaps_kind(&run->gaps.items[i]) == &run_gap_kinds[gap])
            return true;
    return false;
}

void run_gaps_note(struct run_gaps *gaps, enum run_gap gap, uint64_t pid) {
    struct run_gap_pids *pids = &gaps->kinds[gap];
    if (pids->count < COUNT_OF(pids->first))
        pids->first[pids->count] = pid;
    pids->count++;
}

static char *message_of(const struct run_gap_kind *kind, const struct run_gap_pids *pids) {
    struct buffer buffer;
    FILE *out = buffer_open(&buffer);
    fputs(kind->text, out);
    size_t named = 0;
    for (size_t i = 0; i < min_u64(pids->count, COUNT_OF(pids->first)); i++)
        if (pids->first[i])
            fprintf(out, "%s%" PRIu64, named++ ? ", " : " (pid ", pids->first[i]);
    if (named && named < pids->count)
        fprintf(out, " and %" PRIu64 " more", pids->count - named);
    fputs(named ? ")" : "", out);
    return buffer_take(&buffer);
}

void run_gaps_add(const struct run_gaps *gaps, struct report *report, struct report_run *run) {
    for (size_t i = 0; i < GAP_COUNT; i++) {
        if (!gaps->kinds[i].count)
            continue;
        OWNED_TEXT *message = message_of(&run_gap_kinds[i], &gaps->kinds[i]);
        *LIST_ADD(&report->region, &run->gaps) = (struct report_gap){
            .kind = run_gap_kinds[i].name, .message = report_share_text(report, message)};
    }
}

static run_gap_set gap_of_refusal(const struct report_site *site) {
    OWNED_TEXT *device = names_device_of(site);
    return 1U << (strcmp(device, tvm_names_cpu) == 0 ? GAP_REFUSED_ON_CPU : GAP_REFUSED_ON_DEVICE);
}

run_gap_set run_gaps_of_process(const struct report *report) {
    run_gap_set found = 0;
    for (size_t i = 0; i < report->sites.count; i++) {
        const struct report_site *site = &report->sites.items[i];
        found |= run_gap_if(site->overflow, GAP_FULL_TABLE);
        found |= site->failures ? gap_of_refusal(site) : 0;
    }
    return found;
}

run_gap_set run_gaps_of_phase(const struct report *report, const struct report_phase *phase) {
    bool has_grown = phase->growth_bytes > 0;
    for (size_t i = 0; i < phase->devices.count; i++)
        has_grown |= phase->devices.items[i].growth_bytes > 0;
    return run_gap_if(phase->incomplete, GAP_INCOMPLETE_PHASE) |
           run_gap_if(has_grown && !report_has_hook(report, "operators"), GAP_PHASE_WITHOUT_CALLS);
}

void run_gaps_note_all(struct run_gaps *gaps, run_gap_set found, uint64_t pid) {
    for (enum run_gap gap = 0; gap < GAP_COUNT; gap++)
        if (found & 1U << gap)
            run_gaps_note(gaps, gap, pid);
}

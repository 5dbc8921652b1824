// The things that a run's figures may leave out, and what each means for a gate.
#pragma once

#include "report/model/report.h"

enum run_gap {
    GAP_UNSAVED,
    GAP_MISSING,
    GAP_UNOBSERVED,
    GAP_NO_HOOK,
    GAP_FULL_TABLE,
    GAP_RUNNING,
    GAP_OUTLIVED,
    GAP_ALONE,
    GAP_UNWATCHED,
    GAP_FORKS,
    GAP_UNTIMED,
    GAP_STALE_RSS,
    GAP_INCOMPLETE_PHASE,
    GAP_PHASE_WITHOUT_CALLS,
    GAP_REFUSED_ON_CPU,
    GAP_REFUSED_ON_DEVICE,
    GAP_COUNT
};

// What a gate may ask about, as bits.
enum run_subject { SUBJECT_PEAK = 1, SUBJECT_LEAKS = 2, SUBJECT_RSS = 4 };

struct run_gap_kind {
    const char *name;
    unsigned concerns; // the subjects for which it is worth saying
    unsigned blocks;   // those that cannot pass with it
    const char *text;  // what is left out; the pids follow
};

extern const struct run_gap_kind run_gap_kinds[GAP_COUNT];

// A kind from a newer tvmem blocks every subject.
const struct run_gap_kind *run_gaps_kind(const struct report_gap *gap);

bool run_gaps_has(const struct report_run *run, enum run_gap gap);

// The processes that each gap is about, until they become one sentence for each.
struct run_gaps {
    struct run_gap_pids {
        uint64_t count;
        uint64_t first[4];
    } kinds[GAP_COUNT];
};

// A `pid` of 0 is not named.
void run_gaps_note(struct run_gaps *gaps, enum run_gap gap, uint64_t pid);
void run_gaps_add(const struct run_gaps *gaps, struct report *report, struct report_run *run);

// A bit for each of the gaps that one process's report shows.
typedef unsigned run_gap_set;

static inline run_gap_set run_gap_if(bool applies, enum run_gap gap) {
    return applies ? 1U << gap : 0;
}

run_gap_set run_gaps_of_process(const struct report *report);
run_gap_set run_gaps_of_phase(const struct report *report, const struct report_phase *phase);
void run_gaps_note_all(struct run_gaps *gaps, run_gap_set found, uint64_t pid);

// The result is stored in every ledger of the run, so its lists and texts are kept short.
#include "report/analysis/run.h"

#include "base/size.h"
#include "report/analysis/run_join.h"
#include "report/model/str.h"
#include "report/model/tvm_names.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define NOTABLE_BYTES (16 * MIB)

// The kernel's counts are not exact, so a process is larger only by more than one part in so many.
enum { LARGER_ONE_PART_IN = 20 };

enum { MOST_PROCESSES = 32, MOST_LEAKS = 16, LONGEST_COMMAND = 200, LONGEST_MESSAGE = 2000 };

static const char *share_start(struct report *report, const char *text, int longest) {
    bool fits = strlen(text) <= (size_t)longest;
    OWNED_TEXT *start = fits ? NULL : str_format("%.*s...", longest - (int)strlen("..."), text);
    return report_share_text(report, str_or(start, text));
}

static struct report_run_device *find_device(const struct report_run *run, const char *name) {
    for (size_t i = 0; i < run->devices.count; i++)
        if (strcmp(run->devices.items[i].name, name) == 0)
            return &run->devices.items[i];
    return NULL;
}

static void raise_device(struct report *report, const char *name, uint64_t peak) {
    struct report_run_device *device = find_device(&report->run, name);
    if (!device)
        device = LIST_ADD(&report->region, &report->run.devices);
    device->name = report_share_text(report, name);
    device->peak_bytes = max_u64(device->peak_bytes, peak);
}

static void add_leak(struct report *report, uint64_t pid, const char *message) {
    struct report_run *run = &report->run;
    for (size_t i = 0; i < run->leaks.count; i++)
        if (run->leaks.items[i].pid == pid && strcmp(run->leaks.items[i].message, message) == 0)
            return;
    if (run->leaks.count < MOST_LEAKS)
        *LIST_ADD(&report->region, &run->leaks) = (struct report_leak){
            .pid = pid, .message = share_start(report, message, LONGEST_MESSAGE)};
}

static struct list_rank rank_process(const void *item, const void *context) {
    const struct report_process *process = item;
    return (struct list_rank){.first = process->peak_rss_bytes.value + process->peak_bytes};
}

static void add_process(struct report *report, struct report_process process) {
    struct report_run *run = &report->run;
    for (size_t i = 0; i < run->processes.count; i++)
        if (run->processes.items[i].pid == process.pid &&
            (!process.ledger ||
             strcmp(str_or(run->processes.items[i].ledger, ""), process.ledger) == 0))
            return;
    process.spelling = NULL;
    process.command = share_start(report, process.command, LONGEST_COMMAND);
    process.ledger = report_share_text(report, process.ledger);
    *LIST_ADD(&report->region, &run->processes) = process;
    LIST_SORT(&run->processes, rank_process, NULL);
    run->processes.count = (uint32_t)min_u64(run->processes.count, MOST_PROCESSES);
}

static void add_member(struct report *report, const struct run_members *members,
                       const struct run_member *member) {
    uint64_t pid = (uint64_t)member->header->pid;
    for (size_t i = 0; i < member->devices.count; i++) {
        const char *name = member->devices.items[i].name;
        if (!find_device(&report->run, name))
            raise_device(report, name, run_join_peak(members, name));
    }
    for (size_t i = 0; members->count > 1 && i < member->leaks.count; i++)
        add_leak(report, pid, member->leaks.items[i]);
    add_process(report, (struct report_process){.pid = pid,
                                                .command = member->command,
                                                .ledger = member->file_name,
                                                .peak_bytes = member->own_peak,
                                                .peak_rss_bytes = member->peak_rss});
}

// Nothing limits what a process took after the last look at it.
static bool has_stale_rss(const struct run_member *member) {
    return !member->header->finished && !member->header->watched && !member->header->end_time;
}

static uint64_t most_rss(const struct run_member *member) {
    return report_capped_sum(member->peak_rss.value,
                             member->has_child_member ? 0 : member->header->largest_child);
}

// One that has not ended is judged by what it has done so far.
static bool has_rss_bound(const struct run_member *member) {
    return member->peak_rss.known && (!has_stale_rss(member) || member->running);
}

static bool has_unknown_children(const struct run_members *members,
                                 const struct run_member *member) {
    uint64_t known = 0;
    for (size_t i = 0; member->header->forks && i < members->count; i++)
        known += members->items[i].header->parent_pid == member->header->pid;
    return known < member->header->forks;
}

static bool is_untimed(const struct run_member *member) {
    const struct run_stretch *last = &member->stretches.items[member->stretches.count - 1];
    return !member->running && member->end == RUN_NO_END && last->own;
}

static void note_gaps(struct run_gaps *gaps, const struct run_members *members,
                      const struct run_member *member, bool watched) {
    const struct ledger_header *header = member->header;
    const bool applies[GAP_COUNT] = {[GAP_NO_HOOK] = member->is_blind,
                                     [GAP_FULL_TABLE] = member->has_full_table,
                                     [GAP_RUNNING] = member->running,
                                     [GAP_UNTIMED] = members->count > 1 && is_untimed(member),
                                     [GAP_STALE_RSS] =
                                         !watched && !member->running && has_stale_rss(member)};
    for (enum run_gap gap = 0; gap < GAP_COUNT; gap++)
        if (applies[gap])
            run_gaps_note(gaps, gap, (uint64_t)header->pid);
    if (!watched && has_unknown_children(members, member))
        run_gaps_note(gaps, GAP_FORKS, 0);
    if (!watched && header->donor_pid && !run_member_donor(members, member))
        run_gaps_note(gaps, GAP_MISSING, header->donor_pid);
}

// No process alone can have had more than all of them together.
static void set_rss(struct report_run *run, const struct run_members *members,
                    const struct run_outside *outside) {
    uint64_t least = outside->peak_rss;
    bool bounded = !run_gaps_has(run, GAP_FORKS) && !run_gaps_has(run, GAP_MISSING) &&
                   !run_gaps_has(run, GAP_UNSAVED);
    for (size_t i = 0; i < members->count; i++) {
        least = max_u64(least, members->items[i].peak_rss.value);
        bounded &= has_rss_bound(&members->items[i]);
    }
    // A child that was larger than any member is not one of them, and its time is unknown.
    for (size_t i = 0; i < members->count; i++)
        bounded &= members->items[i].header->largest_child <= least + least / LARGER_ONE_PART_IN;
    if (least)
        run->peak_rss_bytes = report_known(least);
    if (outside->watched)
        run->peak_rss_bound_bytes = report_known(report_capped_sum(least, outside->doubt));
    else if (bounded)
        run->peak_rss_bound_bytes =
            report_known(max_u64(least, run_join_rss_bound(members, most_rss)));
}

// `dropped` is a kind of gap that is left behind, or NULL.
static void merge(struct report *report, const struct report_run *other,
                  const struct run_gap_kind *dropped) {
    struct report_run *run = &report->run;
    bool bounded =
        (!run->id || run->peak_rss_bound_bytes.known) && other->peak_rss_bound_bytes.known;
    uint64_t bound = max_u64(run->peak_rss_bound_bytes.value, other->peak_rss_bound_bytes.value);
    run->peak_rss_bound_bytes = bounded ? report_known(bound) : (struct maybe_count){0};
    if (other->peak_rss_bytes.value > run->peak_rss_bytes.value)
        run->peak_rss_bytes = other->peak_rss_bytes;
    run->watched = (!run->id || run->watched) && other->watched;
    run->id = report_share_text(report, other->id);
    run->process_count = max_u64(run->process_count, other->process_count);
    run->ledger_count = max_u64(run->ledger_count, other->ledger_count);
    for (size_t i = 0; i < other->devices.count; i++)
        raise_device(report, other->devices.items[i].name, other->devices.items[i].peak_bytes);
    for (size_t i = 0; i < other->processes.count; i++)
        add_process(report, other->processes.items[i]);
    for (size_t i = 0; i < other->leaks.count; i++)
        add_leak(report, other->leaks.items[i].pid, other->leaks.items[i].message);
    for (size_t i = 0; i < other->gaps.count; i++) {
        const struct report_gap *gap = &other->gaps.items[i];
        bool is_new = run_gaps_kind(gap) != dropped;
        for (size_t j = 0; is_new && j < run->gaps.count; j++)
            is_new = strcmp(run->gaps.items[j].kind, gap->kind) != 0;
        if (is_new)
            *LIST_ADD(&report->region, &run->gaps) =
                (struct report_gap){.kind = report_share_text(report, gap->kind),
                                    .message = report_share_text(report, gap->message)};
    }
}

void run_merge(struct report *report, const struct report_run *other) {
    merge(report, other, NULL);
}

void run_build(struct report *report, uint64_t id, const struct run_members *members,
               const struct run_outside *outside, const struct report_run *stored) {
    struct report_run *run = &report->run;
    OWNED_TEXT *id_text = str_format("%016" PRIx64, id);
    *run = (struct report_run){.id = report_share_text(report, id_text),
                               .watched = outside->watched,
                               .process_count = max_u64(outside->process_count, members->count),
                               .ledger_count = members->count};
    bool watched = outside->watched || (stored && stored->watched);
    struct run_gaps gaps = outside->gaps;
    if (!watched)
        run_gaps_note(&gaps, GAP_UNWATCHED, 0);
    bool sees_data = stored && !run_gaps_has(stored, GAP_NO_HOOK);
    for (size_t i = 0; i < members->count; i++) {
        sees_data |= members->items[i].sees_data;
        add_member(report, members, &members->items[i]);
        note_gaps(&gaps, members, &members->items[i], watched);
    }
    // A process that loads only tvm-ffi is no fault, unless all do.
    if (!sees_data && !gaps.kinds[GAP_NO_HOOK].count)
        run_gaps_note(&gaps, GAP_NO_HOOK, 0);
    for (size_t i = 0; i < outside->other_count; i++)
        add_process(report, outside->others[i]);
    run_gaps_add(&gaps, report);
    set_rss(run, members, outside);
    if (stored)
        merge(report, stored,
              members->count >= stored->ledger_count ? &run_gap_kinds[GAP_RUNNING] : NULL);
}

static void make_run_of_process(struct report *report) {
    struct maybe_count rss = report->totals.peak_rss_bytes;
    report->run = (struct report_run){.process_count = 1, .ledger_count = 1, .peak_rss_bytes = rss};
    bool is_stale = !report->finished && !report->running;
    if (!is_stale)
        report->run.peak_rss_bound_bytes = rss;
    struct run_gaps gaps = {0};
    run_gaps_note(&gaps, GAP_ALONE, 0);
    if (!report_sees_data(report))
        run_gaps_note(&gaps, GAP_NO_HOOK, 0);
    if (run_member_has_full_table(report))
        run_gaps_note(&gaps, GAP_FULL_TABLE, 0);
    if (is_stale)
        run_gaps_note(&gaps, GAP_STALE_RSS, 0);
    run_gaps_add(&gaps, report);
}

void run_include_own(struct report *report) {
    if (!report->run.id)
        make_run_of_process(report);
    raise_device(report, tvm_names_cpu, report->totals.figures.peak_bytes);
    for (size_t i = 0; i < report->devices.count; i++)
        raise_device(report, report->devices.items[i].name,
                     report->devices.items[i].figures.peak_bytes);
}

struct report_run run_narrow_to_own(struct report *report) {
    struct report_run whole = report->run;
    report->run = (struct report_run){0};
    run_include_own(report);
    return whole;
}

bool run_exceeds_own(const struct report *report) {
    uint64_t own = report->totals.peak_rss_bytes.value;
    uint64_t more = excess(report->run.peak_rss_bytes.value, own);
    return report->run.ledger_count > 1 ||
           (report->run.process_count > 1 && more > max_u64(own / 10, NOTABLE_BYTES));
}

char *run_headline(const struct report *report) {
    const struct report_run *run = &report->run;
    if (!run_exceeds_own(report))
        return NULL;
    return str_format(
        "The whole run of %" PRIu64
        " processes: peak RSS %s%s, TVM's peak %s. What follows is of this one alone.",
        run->process_count, run->watched ? "" : "at least ", SIZE(run->peak_rss_bytes.value),
        SIZE(run_device_peak(run, tvm_names_cpu)));
}

bool run_is_same(const struct report_run *a, const struct report_run *b) {
    return a->id && b->id && strcmp(a->id, b->id) == 0;
}

uint64_t run_id(const struct report_run *run) {
    return run->id ? strtoull(run->id, NULL, 16) : 0;
}

uint64_t run_device_peak(const struct report_run *run, const char *device) {
    const struct report_run_device *found = find_device(run, device);
    return found ? found->peak_bytes : 0;
}

// Wherever a ledger leaves a doubt, the larger figure is taken: a gate must not pass on a guess.
#include "report/analysis/run_member.h"

#include "ledger/peak.h"
#include "report/model/str.h"
#include "report/model/tvm_names.h"

#include <math.h>
#include <string.h>

bool run_member_has_full_table(const struct report *report) {
    for (size_t i = 0; i < report->sites.count; i++)
        if (report->sites.items[i].overflow)
            return true;
    return false;
}

// The timeline does not tell a forked process's own bytes from those that it inherited. The latter
// only ever fall, so the sites give a floor for them up to the peak, and another after it.
struct split {
    uint64_t inherited_at_peak, inherited_at_end;
    uint64_t most_own;
};

static uint64_t most_in_use(const struct ledger_contents *ledger, const struct ledger_site *site) {
    uint64_t largest = max_u64(site->largest.bytes, site->largest_waiting.bytes);
    uint64_t at_once;
    if (__builtin_mul_overflow(max_u64(site->rises, 1), largest, &at_once))
        at_once = INT64_MAX;
    return max_u64(min_u64(site->total_bytes, at_once),
                   max_u64(peak_share(ledger, site), site->live + site->charged));
}

static struct split split_of(const struct ledger_contents *ledger) {
    if (!ledger->header.forked)
        return (struct split){.most_own = INT64_MAX};
    struct split split = {0};
    for (const struct ledger_site *site = ledger->sites; site < ledger->sites + ledger->site_count;
         site++) {
        if (ledger->scopes[site->key.scope].device != 0)
            continue;
        if (site->inherited) {
            split.inherited_at_peak += peak_share(ledger, site);
            split.inherited_at_end += site->live + site->charged + site->bytes_freed_at_exit;
        } else {
            split.most_own = report_capped_sum(split.most_own, most_in_use(ledger, site));
        }
    }
    return split;
}

// Times are the ledger's own.
struct span {
    uint64_t start, end, least, most;
};

static void add_stretch(struct region *region, struct run_member *member,
                        const struct ledger_contents *ledger, const struct split *split,
                        struct span span) {
    bool before_peak = span.end <= ledger->devices[0].peak_time;
    uint64_t most = min_u64(span.most, INT64_MAX);
    uint64_t inherited =
        min_u64(most, before_peak ? split->inherited_at_peak : split->inherited_at_end);
    uint64_t start = report_capped_sum(ledger->header.start_time, span.start);
    *LIST_ADD(region, &member->stretches) =
        (struct run_stretch){.start = max_u64(start, ledger->header.saved_time),
                             .own = min_u64(most - inherited, split->most_own),
                             .inherited = inherited,
                             .least = span.least};
}

// After the last sample, which for a process that left by _exit may be most of its life.
static struct span last_span(const struct ledger_contents *ledger, const struct report *report) {
    const struct figures *cpu = &report->totals.figures;
    struct span span = {.end = UINT64_MAX, .least = cpu->live_bytes, .most = cpu->peak_bytes};
    if (!ledger->sample_count)
        return span;
    const struct ledger_sample *last = &ledger->samples[ledger->sample_count - 1];
    span.start = last->time;
    if (ledger->header.finished ||
        ledger->totals.allocations + report->totals.kernel_calls == last->work)
        span.most = max_u64(last->live, cpu->live_bytes);
    return span;
}

// A sample comes with an allocation, so a long wait and the allocation that ends it share a
// stretch. If that was the stretch's only work and made the peak, its time is known.
static bool ends_a_wait(const struct ledger_contents *ledger, const struct ledger_sample *before,
                        const struct ledger_sample *sample) {
    const struct ledger_device *cpu = &ledger->devices[0];
    return sample->work == before->work + 1 && sample->most_live == cpu->level.peak &&
           cpu->peak_time > before->time && cpu->peak_time <= sample->time;
}

static void add_stretches(struct region *region, struct run_member *member,
                          const struct ledger_contents *ledger, const struct report *report) {
    struct split split = split_of(ledger);
    struct ledger_sample before = {0};
    for (size_t i = 0; i < ledger->sample_count; i++) {
        const struct ledger_sample *sample = &ledger->samples[i];
        struct span span = {.start = before.time, .least = i ? before.live : UINT64_MAX};
        if (ends_a_wait(ledger, &before, sample)) {
            span.end = ledger->devices[0].peak_time;
            span.most = before.live;
            add_stretch(region, member, ledger, &split, span);
            span.start = span.end;
        }
        span.end = sample->time;
        span.most = max_u64(sample->most_live, before.live); // its own high leaves out its start
        add_stretch(region, member, ledger, &split, span);
        before = *sample;
    }
    add_stretch(region, member, ledger, &split, last_span(ledger, report));
}

static void add_device(struct region *region, struct run_load *load, const char *name,
                       uint64_t peak) {
    *LIST_ADD(region, &load->devices) =
        (struct report_run_device){.name = region_text(region, name), .peak_bytes = peak};
}

static struct run_load load_of(struct region *region, const struct report_totals *totals,
                               const struct report_devices *devices,
                               const struct report_findings *findings) {
    struct run_load load = {.own_peak =
                                excess(totals->figures.peak_bytes, totals->inherited_bytes_at_peak),
                            .peak_rss = totals->peak_rss_bytes};
    add_device(region, &load, tvm_names_cpu, totals->figures.peak_bytes);
    for (size_t i = 0; i < devices->count; i++)
        add_device(region, &load, devices->items[i].name, devices->items[i].figures.peak_bytes);
    for (size_t i = 0; i < findings->count; i++)
        if (report_is_leak(&findings->items[i]))
            *LIST_ADD(region, &load.leaks) = region_text(region, findings->items[i].message);
    return load;
}

static uint64_t time_at(const struct run_member *member, double seconds) {
    return report_capped_sum(member->header->start_time,
                             (uint64_t)fmin(seconds * NS_PER_SECOND, (double)INT64_MAX));
}

// The phase that ends last lasts for as long as the process does.
static void add_phases(struct region *region, struct run_member *member,
                       const struct report *report) {
    struct run_member_phase *last = NULL;
    list_extend(region, &member->phases.any, sizeof *last, report->phases.count);
    for (size_t i = 0; i < report->phases.count; i++) {
        const struct report_phase *phase = &report->phases.items[i];
        struct run_member_phase *added = &member->phases.items[i];
        *added = (struct run_member_phase){
            .name = region_text(region, phase->name),
            .start = time_at(member, phase->start_seconds),
            .end = time_at(member, phase->end_seconds),
            .load = load_of(region, &phase->totals, &phase->devices, &phase->findings),
            .most_rss = phase->peak_rss_bound_bytes.value,
            .gaps = run_gaps_of_phase(report, phase)};
        last = !last || added->end >= last->end ? added : last;
    }
    if (last)
        last->end = member->end;
}

static struct run_member describe(struct region *region, const char *path,
                                  const struct ledger_contents *ledger,
                                  const struct report *report) {
    struct run_member member = {
        .header = memcpy(region_alloc(region, sizeof ledger->header), &ledger->header,
                         sizeof ledger->header),
        .command = region_text(region, report->command),
        .file_name = region_text(region, basename(path)),
        .allocations = ledger->totals.allocations,
        .running = report->running,
        .sees_data = report_sees_data(report),
        .is_blind = !report_sees_data(report) && !report_has_hook(report, "ffi-only"),
        .has_full_table = run_member_has_full_table(report),
        .load = load_of(region, &report->totals, &report->devices, &report->findings),
        .end = ledger->header.end_time ? ledger->header.end_time : RUN_NO_END,
        .first_rss = ledger->sample_count ? ledger->samples[0].rss : 0};
    add_phases(region, &member, report);
    add_stretches(region, &member, ledger, report);
    return member;
}

// Processes in two containers may share a pid and a start, but not their stacks' addresses too.
static bool is_same_ledger(const struct ledger_header *a, const struct ledger_header *b) {
    return a->pid == b->pid && a->start_time == b->start_time && a->image == b->image &&
           a->parent == b->parent;
}

void run_member_add(struct run_members *members, const char *path,
                    const struct ledger_contents *ledger, const struct report *report) {
    if (!contents_has_lineage(ledger))
        return;
    struct run_member *place = NULL;
    for (size_t i = 0; !place && i < members->count; i++)
        if (is_same_ledger(members->items[i].header, &ledger->header))
            place = &members->items[i];
    if (place && place->allocations >= ledger->totals.allocations)
        return;
    if (!place)
        place = LIST_ADD(&members->region, members);
    *place = describe(&members->region, path, ledger, report);
}

static bool lists_sibling(const struct ledger_header *header, int32_t pid) {
    for (size_t i = 0; i < header->sibling_count; i++)
        if (header->siblings[i] == pid)
            return true;
    return false;
}

// Does the later ledger show that the earlier one's program had ended when it was saved?
static bool shows_end(const struct ledger_header *later, const struct ledger_header *earlier) {
    if (!later->parent || later->parent != earlier->parent ||
        later->saved_time == earlier->saved_time)
        return false;
    bool replaced_it = later->pid == earlier->pid;
    return replaced_it || (lists_sibling(earlier, earlier->pid) &&
                           lists_sibling(later, later->pid) && !lists_sibling(later, earlier->pid));
}

static struct list_rank rank_by_age(const void *item, const void *context) {
    return (struct list_rank){.first = ~((const struct run_member *)item)->header->saved_time};
}

void run_member_finish(struct run_members *members) {
    LIST_SORT(members, rank_by_age, NULL);
    const struct run_member *end = members->items + members->count;
    for (struct run_member *member = members->items; member < end; member++)
        for (const struct run_member *other = members->items; other < end; other++)
            member->has_child_member |= other->header->parent_pid == member->header->pid;
    for (struct run_member *member = members->items; member < end; member++)
        for (const struct run_member *later = member + 1;
             later < end && later->header->saved_time < member->end; later++)
            if (!member->running && shows_end(later->header, member->header))
                member->end = later->header->saved_time;
}

const struct run_member *run_member_donor(const struct run_members *members,
                                          const struct run_member *member) {
    for (const struct run_member *donor = members->items; donor < members->items + members->count;
         donor++)
        if ((uint64_t)donor->header->pid == member->header->donor_pid &&
            donor->header->start_time == member->header->donor_start_time)
            return donor;
    return NULL;
}

uint64_t run_member_most_rss(const struct run_member *member) {
    return report_capped_sum(member->load.peak_rss.value,
                             member->has_child_member ? 0 : member->header->largest_child);
}

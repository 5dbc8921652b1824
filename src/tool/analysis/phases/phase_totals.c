// No allocation has followed a pending mark, so the mark's visit has the ledger's current figures.
#include "tool/analysis/phases/phase_totals.h"

#include "ledger/format/visit.h"

#include <string.h>

static bool is_present(const struct ledger_contents *ledger, const struct ledger_phase *phase) {
    for (size_t i = 0; i < ledger->phase_count; i++)
        if (ledger->phases[i].visits && ledger->phases[i].serial > phase->serial)
            return false;
    return true;
}

static void copy_stored(struct phase_totals *totals, const struct ledger_contents *ledger,
                        size_t index) {
    totals->phase = ledger->phases[index];
    totals->bit = (uint64_t)1 << index;
    totals->is_present = is_present(ledger, &totals->phase);
    for (size_t i = 0; i < ledger->phase_site_count; i++) {
        const struct ledger_phase_site *sum = &ledger->phase_sites[i];
        const struct ledger_site *entry =
            sum->key.phase == index ? contents_phase_entry(ledger, sum) : NULL;
        if (entry)
            totals->entries[entry - ledger->sites] = *sum;
    }
    for (size_t i = 0; i < ledger->phase_level_count; i++) {
        const struct ledger_phase_level *sum = &ledger->phase_levels[i];
        if (sum->key.phase == index)
            (sum->key.is_device ? totals->devices : totals->scopes)[sum->key.index] = *sum;
    }
}

// Some released ledgers count small tensors apart from `live`. They are in use when a phase begins.
static struct ledger_amount small_tensors(const struct ledger_contents *ledger,
                                          const struct ledger_site *site) {
    if (ledger->scopes[site->key.scope].role != ROLE_TENSOR)
        return (struct ledger_amount){0};
    return (struct ledger_amount){.blocks = excess(site->small_allocations, site->small_frees),
                                  .bytes = site->small_live};
}

static void begin_site(const struct ledger_contents *ledger, struct ledger_site *site) {
    struct ledger_amount small = small_tensors(ledger, site);
    site->blocks += small.blocks;
    site->live += small.bytes;
    site->small_live -= small.bytes;
    site->visit = visit_begin_site(site);
}

struct levels {
    struct ledger_device devices[LEDGER_DEVICES];
    struct ledger_scope scopes[LEDGER_SCOPES];
};

static void begin_levels(const struct ledger_contents *ledger, struct levels *levels,
                         uint64_t time) {
    enum { NEW_EPOCH = 1 }; // a site's is 0 when its visit begins
    for (size_t i = 0; i < ledger->site_count; i++) {
        struct ledger_scope *scope = &levels->scopes[ledger->sites[i].key.scope];
        uint64_t small = small_tensors(ledger, &ledger->sites[i]).bytes;
        scope->level.counted += small;
        levels->devices[scope->device].level.counted += small;
    }
    for (size_t i = 0; i < ledger->scope_count; i++)
        levels->scopes[i].visit = visit_begin_level(&levels->scopes[i].level, 0, 0);
    for (size_t i = 0; i < ledger->device_count; i++)
        levels->devices[i].visit = visit_begin_level(&levels->devices[i].level, time, NEW_EPOCH);
}

// Adds the writer's current visit. Given a `mark`, adds instead an empty visit that begins there.
static void add_visit(struct phase_totals *totals, const struct ledger_contents *ledger,
                      const struct ledger_mark *mark) {
    struct levels levels;
    for (size_t i = 0; i < ledger->scope_count; i++)
        levels.scopes[i] = ledger->scopes[i];
    for (size_t i = 0; i < ledger->device_count; i++)
        levels.devices[i] = ledger->devices[i];
    if (mark)
        begin_levels(ledger, &levels, mark->time);
    for (size_t i = 0; i < ledger->site_count; i++) {
        struct ledger_site site = ledger->sites[i];
        uint32_t device = ledger->scopes[site.key.scope].device;
        if (mark)
            begin_site(ledger, &site);
        visit_add_site(&totals->entries[i], &site, &levels.devices[device],
                       totals->devices[device].peak);
    }
    for (size_t i = 0; i < ledger->scope_count; i++)
        visit_add_level(&totals->scopes[i], &levels.scopes[i].level, &levels.scopes[i].visit);
    for (size_t i = 0; i < ledger->device_count; i++)
        visit_add_level(&totals->devices[i], &levels.devices[i].level, &levels.devices[i].visit);
}

// `next` is the mark that ends the visit, or NULL.
static void end_visit(struct ledger_phase *phase, const struct ledger_contents *ledger,
                      const struct ledger_mark *next, uint64_t end_time) {
    phase->end_time = next ? next->time : end_time;
    phase->end_call = ledger->totals.calls;
    phase->calls += excess(ledger->totals.calls, phase->visit_call);
    uint64_t last_rss = ledger->totals.last_rss;
    if (next && next->rss)
        visit_note_rss(phase, next->rss, next->kernel_peak, next->time);
    else if (!next && !ledger->header.finished && last_rss && last_rss != LEDGER_UNKNOWN)
        visit_note_rss(phase, last_rss, 0, end_time);
    // The teardown is left out.
    bool ends_with_work = !next && ledger->header.finished && phase->work_rss;
    phase->rss_growth += (ends_with_work ? phase->work_rss : phase->rss) - phase->visit_rss;
}

static void begin_visit(struct ledger_phase *phase, const struct ledger_contents *ledger,
                        const struct ledger_mark *mark) {
    if (!phase->visits++) {
        phase->start_time = mark->time;
        phase->first_call = ledger->totals.calls;
    }
    phase->visit_call = ledger->totals.calls;
    phase->kernel_peak = mark->kernel_peak;
    phase->visit_rss = mark->rss;
    phase->work_rss = 0;
    visit_note_rss(phase, mark->rss, mark->kernel_peak, mark->time);
}

const struct phase_totals *phase_totals_build(struct region *region,
                                              const struct ledger_contents *ledger,
                                              const struct phase_list *list, const char *name,
                                              uint64_t end_time) {
    struct phase_totals *totals = region_alloc(region, sizeof *totals);
    totals->entries = region_alloc(region, ledger->site_count * sizeof *totals->entries);
    for (size_t i = 0; i < ledger->phase_count; i++)
        if (ledger->phases[i].visits && strcmp(ledger->phases[i].name, name) == 0)
            copy_stored(totals, ledger, i);
    const struct phase_list_mark *waiting = list->waiting;
    size_t count = list->waiting_count;
    if (count)
        end_time = max_u64(end_time, waiting[count - 1].mark->time);
    if (totals->is_present) {
        add_visit(totals, ledger, NULL);
        end_visit(&totals->phase, ledger, count ? waiting[0].mark : NULL, end_time);
        totals->is_last = !count;
    }
    for (size_t i = 0; i < count; i++) {
        if (strcmp(waiting[i].phase, name) != 0)
            continue;
        totals->is_last = i + 1 == count;
        begin_visit(&totals->phase, ledger, waiting[i].mark);
        add_visit(totals, ledger, waiting[i].mark);
        end_visit(&totals->phase, ledger, totals->is_last ? NULL : waiting[i + 1].mark, end_time);
    }
    return totals;
}

// What was freed after the last call still counts, unless the process runs and may call again.
#include "tool/analysis/process/cohort_list.h"

#include "ledger/format/cohorts.h"
#include "tool/model/report.h"

struct cohort_index cohort_list_index(struct region *region, const struct ledger_contents *ledger) {
    const size_t size = sizeof(const struct ledger_cohorts *);
    struct cohort_index index = {.ledger = ledger,
                                 .of_sites = region_alloc(region, ledger->site_count * size),
                                 .of_host_sites =
                                     region_alloc(region, ledger->host_site_count * size)};
    for (size_t i = 0; i < ledger->cohorts_count; i++) {
        const struct ledger_cohorts *cohorts = &ledger->cohorts[i];
        const struct ledger_site *site = contents_site(ledger, cohorts->owner);
        if (site)
            index.of_sites[site - ledger->sites] = cohorts;
        else
            index.of_host_sites[contents_host_site(ledger, cohorts->owner) - ledger->host_sites] =
                cohorts;
    }
    return index;
}

struct ledger_amount cohort_list_sum(struct ledger_amount a, struct ledger_amount b) {
    return (struct ledger_amount){.blocks = report_capped_sum(a.blocks, b.blocks),
                                  .bytes = report_capped_sum(a.bytes, b.bytes)};
}

// A stamp as the list has it: from the ledger's first call, and not past its last.
static uint64_t own_stamp(const struct ledger_totals *totals, uint64_t stamp) {
    return excess(min_u64(stamp, totals->calls), totals->first_call);
}

static void add_cohort(struct region *region, struct cohort_list *list,
                       const struct ledger_totals *totals, struct cohort cohort) {
    if (!cohort.amount.bytes || cohort.last < totals->first_call)
        return;
    cohort.first = own_stamp(totals, cohort.first);
    cohort.last = own_stamp(totals, cohort.last);
    *LIST_ADD(region, list) = cohort;
}

static void add_returns(struct cohort_list *list, const uint64_t returns[LEDGER_IDLE_CLASSES]) {
    for (size_t i = 0; i < LEDGER_IDLE_CLASSES; i++)
        list->returns[i] = report_capped_sum(list->returns[i], returns[i]);
}

// As the writer would have, at the site's next change.
static void add_returns_of(struct cohort_list *list, struct ledger_cohorts cohorts,
                           const struct ledger_ages *ages, bool is_teardown) {
    if (!is_teardown)
        cohorts_settle_late(&cohorts, ages->late_call, ages->late_idle);
    add_returns(list, cohorts.returns);
}

static void add_entry(struct region *region, struct cohort_list *list,
                      const struct ledger_contents *ledger, const struct ledger_ages *ages,
                      const struct ledger_cohorts *cohorts) {
    const struct ledger_totals *totals = &ledger->totals;
    if (!contents_calls(ledger) || ages->reuses == LEDGER_UNKNOWN)
        return;
    bool goes_on = ledger->writer_alive && !ledger->header.finished;
    bool is_teardown = ages->late_call >= totals->calls && !goes_on;
    const struct ledger_amount none = {0};
    struct ledger_amount total = cohort_list_sum(ages->live, is_teardown ? ages->late : none);
    list->total = cohort_list_sum(list->total, total);
    list->longest_idle =
        max_u64(list->longest_idle, max_u64(ages->longest_idle, is_teardown ? 0 : ages->late_idle));
    list->last_taken = max_u64(list->last_taken, own_stamp(totals, ages->last_taken));
    list->last_freed = max_u64(list->last_freed, own_stamp(totals, ages->late_call));
    list->reuses = report_capped_sum(list->reuses, ages->reuses);
    list->is_unsorted |= ages->is_unsorted;
    for (size_t i = 0; cohorts && i < LEDGER_PROGRESS_POINTS; i++)
        if (cohorts->history[i] != LEDGER_UNKNOWN)
            list->history.bytes[i] = report_capped_sum(list->history.bytes[i], cohorts->history[i]);
    if (cohorts)
        add_returns_of(list, *cohorts, ages, is_teardown);
    else
        add_cohort(region, list, totals, (struct cohort){ages->stamp, ages->stamp, total});
    for (size_t i = 0; cohorts && i < LEDGER_COHORTS; i++)
        add_cohort(region, list, totals,
                   (struct cohort){.first = (cohorts->first + i) << cohorts->shift,
                                   .last = ((cohorts->first + i + 1) << cohorts->shift) - 1,
                                   .amount = cohort_list_sum(
                                       cohorts->live[i], is_teardown ? cohorts->late[i] : none)});
}

void cohort_list_add_site(struct region *region, struct cohort_list *list,
                          const struct cohort_index *index, const struct ledger_site *site) {
    add_entry(region, list, index->ledger, &site->ages,
              index->of_sites[site - index->ledger->sites]);
}

void cohort_list_add_host_site(struct region *region, struct cohort_list *list,
                               const struct cohort_index *index,
                               const struct ledger_host_site *site) {
    add_entry(region, list, index->ledger, &site->ages,
              index->of_host_sites[site - index->ledger->host_sites]);
}

struct cohort_list cohort_list_within(struct region *region, const struct cohort_list *list,
                                      struct call_span span) {
    struct cohort_list within = *list;
    within.any = (struct list){0};
    within.last_taken = min_u64(list->last_taken, span.end);
    for (size_t i = 0; i < list->count; i++) {
        struct cohort cohort = list->items[i];
        bool is_mostly_after_start = cohort.first + (cohort.last - cohort.first) / 2 >= span.first;
        cohort.first = max_u64(cohort.first, span.first);
        if (is_mostly_after_start && cohort.first < span.end)
            *LIST_ADD(region, &within) = cohort;
    }
    return within;
}

void cohort_list_join(struct region *region, struct cohort_list *list,
                      const struct cohort_list *other) {
    LIST_APPEND(region, list, other->items, other->count);
    list->total = cohort_list_sum(list->total, other->total);
    list->longest_idle = max_u64(list->longest_idle, other->longest_idle);
    list->last_taken = max_u64(list->last_taken, other->last_taken);
    list->last_freed = max_u64(list->last_freed, other->last_freed);
    list->reuses = report_capped_sum(list->reuses, other->reuses);
    list->is_unsorted |= other->is_unsorted;
    add_returns(list, other->returns);
    series_add(&list->history, &other->history);
}

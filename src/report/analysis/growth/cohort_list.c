// What was freed after the last call still counts, unless the process runs and may call again.
#include "report/analysis/growth/cohort_list.h"

#include "report/model/report.h"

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

static struct ledger_amount sum_of(struct ledger_amount a, struct ledger_amount b) {
    return (struct ledger_amount){.blocks = report_capped_sum(a.blocks, b.blocks),
                                  .bytes = report_capped_sum(a.bytes, b.bytes)};
}

static void add_cohort(struct region *region, struct cohort_list *list,
                       const struct ledger_totals *totals, struct cohort cohort) {
    if (!cohort.amount.bytes || cohort.last < totals->first_call)
        return;
    cohort.first = excess(min_u64(cohort.first, totals->calls), totals->first_call);
    cohort.last = excess(min_u64(cohort.last, totals->calls), totals->first_call);
    *LIST_ADD(region, list) = cohort;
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
    struct ledger_amount total = sum_of(ages->live, is_teardown ? ages->late : none);
    list->total = sum_of(list->total, total);
    list->longest_idle =
        max_u64(list->longest_idle, max_u64(ages->longest_idle, is_teardown ? 0 : ages->late_idle));
    list->last_taken = max_u64(
        list->last_taken, excess(min_u64(ages->last_taken, totals->calls), totals->first_call));
    list->reuses = report_capped_sum(list->reuses, ages->reuses);
    list->is_unsorted |= ages->is_unsorted;
    if (!cohorts)
        add_cohort(region, list, totals, (struct cohort){ages->stamp, ages->stamp, total});
    for (size_t i = 0; cohorts && i < LEDGER_COHORTS; i++)
        add_cohort(region, list, totals,
                   (struct cohort){
                       .first = (cohorts->first + i) << cohorts->shift,
                       .last = ((cohorts->first + i + 1) << cohorts->shift) - 1,
                       .amount = sum_of(cohorts->live[i], is_teardown ? cohorts->late[i] : none)});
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

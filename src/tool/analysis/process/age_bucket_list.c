// Blocks freed after the last call still count, unless the process is running and may call again.
#include "tool/analysis/process/age_bucket_list.h"

#include "ledger/format/age_buckets.h"
#include "tool/model/report.h"

struct age_bucket_index age_bucket_list_index(struct region *region,
                                              const struct ledger_contents *ledger) {
    const size_t size = sizeof(const struct ledger_age_buckets *);
    struct age_bucket_index index = {.ledger = ledger,
                                     .of_sites = region_alloc(region, ledger->site_count * size),
                                     .of_host_sites =
                                         region_alloc(region, ledger->host_site_count * size)};
    for (size_t i = 0; i < ledger->age_buckets_count; i++) {
        const struct ledger_age_buckets *age_buckets = &ledger->age_buckets[i];
        const struct ledger_site *site = contents_site(ledger, age_buckets->owner);
        if (site)
            index.of_sites[site - ledger->sites] = age_buckets;
        else
            index.of_host_sites[contents_host_site(ledger, age_buckets->owner) -
                                ledger->host_sites] = age_buckets;
    }
    return index;
}

struct ledger_amount age_bucket_list_sum(struct ledger_amount a, struct ledger_amount b) {
    return (struct ledger_amount){.blocks = report_capped_sum(a.blocks, b.blocks),
                                  .bytes = report_capped_sum(a.bytes, b.bytes)};
}

// Counts a last use from the ledger's first call, and caps it at the last call.
static uint64_t own_last_use(const struct ledger_totals *totals, uint64_t last_use) {
    return excess(min_u64(last_use, totals->calls), totals->first_call);
}

static void add_age_bucket(struct region *region, struct age_bucket_list *list,
                           const struct ledger_totals *totals, struct age_bucket age_bucket) {
    if (!age_bucket.amount.bytes || age_bucket.last < totals->first_call)
        return;
    age_bucket.first = own_last_use(totals, age_bucket.first);
    age_bucket.last = own_last_use(totals, age_bucket.last);
    *LIST_ADD(region, list) = age_bucket;
}

static void add_returns(struct age_bucket_list *list, const uint64_t returns[LEDGER_IDLE_CLASSES]) {
    for (size_t i = 0; i < LEDGER_IDLE_CLASSES; i++)
        list->returns[i] = report_capped_sum(list->returns[i], returns[i]);
}

// Flushes late frees, as the writer would at the site's next change.
static void add_returns_of(struct age_bucket_list *list, struct ledger_age_buckets age_buckets,
                           const struct ledger_ages *ages, bool is_teardown) {
    if (!is_teardown)
        age_buckets_flush_late(&age_buckets, ages->late_call, ages->late_idle);
    add_returns(list, age_buckets.returns);
}

static void add_entry(struct region *region, struct age_bucket_list *list,
                      const struct ledger_contents *ledger, const struct ledger_ages *ages,
                      const struct ledger_age_buckets *age_buckets) {
    const struct ledger_totals *totals = &ledger->totals;
    if (!contents_calls(ledger) || ages->reuses == LEDGER_UNKNOWN)
        return;
    bool goes_on = ledger->writer_alive && !ledger->header.finished;
    bool is_teardown = ages->late_call >= totals->calls && !goes_on;
    const struct ledger_amount none = {0};
    struct ledger_amount total = age_bucket_list_sum(ages->live, is_teardown ? ages->late : none);
    list->total = age_bucket_list_sum(list->total, total);
    list->longest_idle =
        max_u64(list->longest_idle, max_u64(ages->longest_idle, is_teardown ? 0 : ages->late_idle));
    list->last_allocated =
        max_u64(list->last_allocated, own_last_use(totals, ages->last_allocated));
    list->last_freed = max_u64(list->last_freed, own_last_use(totals, ages->late_call));
    list->reuses = report_capped_sum(list->reuses, ages->reuses);
    list->is_unsorted |= ages->is_unsorted;
    for (size_t i = 0; age_buckets && i < LEDGER_PROGRESS_POINTS; i++)
        if (age_buckets->history[i] != LEDGER_UNKNOWN)
            list->history.bytes[i] =
                report_capped_sum(list->history.bytes[i], age_buckets->history[i]);
    if (age_buckets)
        add_returns_of(list, *age_buckets, ages, is_teardown);
    else
        add_age_bucket(region, list, totals,
                       (struct age_bucket){ages->last_use, ages->last_use, total});
    for (size_t i = 0; age_buckets && i < LEDGER_AGE_BUCKETS; i++)
        add_age_bucket(region, list, totals,
                       (struct age_bucket){
                           .first = (age_buckets->first + i) << age_buckets->shift,
                           .last = ((age_buckets->first + i + 1) << age_buckets->shift) - 1,
                           .amount = age_bucket_list_sum(
                               age_buckets->live[i], is_teardown ? age_buckets->late[i] : none)});
}

void age_bucket_list_add_site(struct region *region, struct age_bucket_list *list,
                              const struct age_bucket_index *index,
                              const struct ledger_site *site) {
    add_entry(region, list, index->ledger, &site->ages,
              index->of_sites[site - index->ledger->sites]);
}

void age_bucket_list_add_host_site(struct region *region, struct age_bucket_list *list,
                                   const struct age_bucket_index *index,
                                   const struct ledger_host_site *site) {
    add_entry(region, list, index->ledger, &site->ages,
              index->of_host_sites[site - index->ledger->host_sites]);
}

struct age_bucket_list age_bucket_list_within(struct region *region,
                                              const struct age_bucket_list *list,
                                              struct call_span span) {
    struct age_bucket_list within = *list;
    within.any = (struct list){0};
    within.last_allocated = min_u64(list->last_allocated, span.end);
    for (size_t i = 0; i < list->count; i++) {
        struct age_bucket age_bucket = list->items[i];
        bool is_mostly_after_start =
            age_bucket.first + (age_bucket.last - age_bucket.first) / 2 >= span.first;
        age_bucket.first = max_u64(age_bucket.first, span.first);
        if (is_mostly_after_start && age_bucket.first < span.end)
            *LIST_ADD(region, &within) = age_bucket;
    }
    return within;
}

void age_bucket_list_join(struct region *region, struct age_bucket_list *list,
                          const struct age_bucket_list *other) {
    LIST_APPEND(region, list, other->items, other->count);
    list->total = age_bucket_list_sum(list->total, other->total);
    list->longest_idle = max_u64(list->longest_idle, other->longest_idle);
    list->last_allocated = max_u64(list->last_allocated, other->last_allocated);
    list->last_freed = max_u64(list->last_freed, other->last_freed);
    list->reuses = report_capped_sum(list->reuses, other->reuses);
    list->is_unsorted |= other->is_unsorted;
    add_returns(list, other->returns);
    series_add(&list->history, &other->history);
}

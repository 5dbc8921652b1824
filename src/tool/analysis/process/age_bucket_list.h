// The blocks that a site had when the work ended, by their stamps. ledger/format/growth.h has the
// terms. Here stamps count from the ledger's first call.
#pragma once

#include "ledger/read/contents.h"
#include "tool/analysis/process/series.h"
#include "tool/model/list.h"

struct age_bucket {
    uint64_t first, last; // stamps
    struct ledger_amount amount;
};

// Of one or more of the ledger's entries. It starts zeroed.
struct age_bucket_list {
    LIST_OF(struct age_bucket);
    struct ledger_amount total; // with what the process inherited
    uint64_t longest_idle, last_taken, last_freed, reuses;
    uint64_t returns[LEDGER_IDLE_CLASSES];
    struct series history; // of the entries that have one
    bool is_unsorted;      // some blocks' stamps are unknown
};

// The calls from `first` to before `end`.
struct call_span {
    uint64_t first, end;
};

// The blocks that were left within the span, in a list that lives in `region`.
struct age_bucket_list age_bucket_list_within(struct region *region,
                                              const struct age_bucket_list *list,
                                              struct call_span span);

// Adds the blocks of another list. `list` must live in `region`.
void age_bucket_list_join(struct region *region, struct age_bucket_list *list,
                          const struct age_bucket_list *other);

// At most INT64_MAX of each.
struct ledger_amount age_bucket_list_sum(struct ledger_amount a, struct ledger_amount b);

// Leads from a site or a host site to its record of cohorts.
struct age_bucket_index {
    const struct ledger_contents *ledger;
    const struct ledger_age_buckets **of_sites, **of_host_sites;
};

struct age_bucket_index age_bucket_list_index(struct region *region,
                                              const struct ledger_contents *ledger);

// Both take an entry of the ledger's own. They add nothing if it has counted no call.
void age_bucket_list_add_site(struct region *region, struct age_bucket_list *list,
                              const struct age_bucket_index *index, const struct ledger_site *site);
void age_bucket_list_add_host_site(struct region *region, struct age_bucket_list *list,
                                   const struct age_bucket_index *index,
                                   const struct ledger_host_site *site);

// A site's blocks at the end of the work, grouped by their last use. ledger/format/growth.h defines
// the terms. Here calls are counted from the ledger's first.
#pragma once

#include "ledger/read/contents.h"
#include "tool/analysis/process/series.h"
#include "tool/model/list.h"

struct age_bucket {
    uint64_t first, last; // the range of its last uses
    struct ledger_amount amount;
};

// Of one or more of the ledger's entries. It starts zeroed.
struct age_bucket_list {
    LIST_OF(struct age_bucket);
    struct ledger_amount total; // with what the process inherited
    uint64_t longest_idle, last_allocated, last_freed, reuses;
    uint64_t returns[LEDGER_IDLE_CLASSES];
    struct series history; // of the entries that have one
    bool is_unsorted;      // some blocks' last use is unknown
};

// The calls from `first` to before `end`.
struct call_span {
    uint64_t first, end;
};

// The blocks whose last use lies within the span. The result lives in `region`.
struct age_bucket_list age_bucket_list_within(struct region *region,
                                              const struct age_bucket_list *list,
                                              struct call_span span);

// Adds the blocks of another list. `list` must live in `region`.
void age_bucket_list_join(struct region *region, struct age_bucket_list *list,
                          const struct age_bucket_list *other);

// At most INT64_MAX of each.
struct ledger_amount age_bucket_list_sum(struct ledger_amount a, struct ledger_amount b);

// Maps each site and host site to its age buckets.
struct age_bucket_index {
    const struct ledger_contents *ledger;
    const struct ledger_age_buckets **of_sites, **of_host_sites;
};

struct age_bucket_index age_bucket_list_index(struct region *region,
                                              const struct ledger_contents *ledger);

// `site` must point into the ledger. Both add nothing if the ledger has counted no call.
void age_bucket_list_add_site(struct region *region, struct age_bucket_list *list,
                              const struct age_bucket_index *index, const struct ledger_site *site);
void age_bucket_list_add_host_site(struct region *region, struct age_bucket_list *list,
                                   const struct age_bucket_index *index,
                                   const struct ledger_host_site *site);

// The schema gives each figure's counter as an offset.
#include "tool/analysis/process/counters.h"

static void read_counter(const struct field *field, struct counts *counts, const void *item,
                         size_t offset) {
    if (offset)
        field_set_count(field, counts,
                        counters_reported(*(const uint64_t *)((const char *)item + offset)));
}

struct counts counters_of_site(const struct ledger_site *site) {
    struct counts counts = {0};
    for (size_t i = 0; i < schema_counts.field_count; i++)
        read_counter(&schema_counts.fields[i], &counts, site, schema_counts.fields[i].site_counter);
    return counts;
}

struct counts counters_of_phase(const struct ledger_phase_site *site) {
    struct counts counts = {0};
    for (size_t i = 0; i < schema_counts.field_count; i++)
        read_counter(&schema_counts.fields[i], &counts, site,
                     schema_counts.fields[i].phase_counter);
    return counts;
}

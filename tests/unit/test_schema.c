// The rows of the schema, and the merging that follows them.
#include "harness.h"
#include "tool/model/schema.h"

Test(schema, every_column_has_a_place_and_a_label) {
    const struct record_type *types[] = {&schema_counts, &schema_report_scope};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        unsigned declared = 0;
        for (size_t j = 0; j < types[i]->field_count; j++)
            declared += types[i]->fields[j].column != 0;
        cr_assert(declared > 0);
        for (unsigned column = 1; column <= declared; column++) {
            const struct field *field = field_in_column(types[i], column);
            cr_assert(field && field->label);
        }
    }
}

Test(schema, every_figure_of_a_site_has_a_counter_and_merges) {
    size_t described = 0;
    for (size_t i = 0; i < schema_counts.field_count; i++) {
        const struct field *field = &schema_counts.fields[i];
        cr_assert(field->site_counter && field->merge != FIELD_UNMERGED);
        described += field->type == FIELD_COUNT ? sizeof(uint64_t) : sizeof(struct maybe_count);
    }
    cr_assert_eq(described, sizeof(struct counts));
}

Test(schema, counts_merge_by_sum_or_maximum) {
    struct counts sum = {0};
    schema_add_counts(&sum, &(struct counts){.allocations = 2, .largest_bytes = 9});
    cr_assert(!sum.blocks_at_peak.known);
    struct counts more = {.allocations = 3,
                          .largest_bytes = 4,
                          .live_bytes = INT64_MAX,
                          .blocks_at_peak = report_known(7)};
    schema_add_counts(&sum, &more);
    schema_add_counts(&sum, &more);
    cr_assert_eq(sum.allocations, 8);
    cr_assert_eq(sum.largest_bytes, 9);
    cr_assert_eq(sum.live_bytes, INT64_MAX);
    cr_assert(sum.blocks_at_peak.known && sum.blocks_at_peak.value == 14);
}

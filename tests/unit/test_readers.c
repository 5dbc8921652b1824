// The ledger reader on files that are damaged, or that come from an older or a newer writer.
#include "harness.h"
#include "preload/kernels/kernel.h"
#include "reports.h"
#include "tool/analysis/process/counters.h"

#include <stdlib.h>
#include <string.h>

static char *bytes;
static size_t size;
static struct error error;
static bool omit_printed;

static struct ledger_header *header(void) {
    return (struct ledger_header *)bytes;
}

static struct ledger_record *first_of(enum ledger_kind kind) {
    struct ledger_record *record = (struct ledger_record *)(bytes + header()->size);
    while (record->kind != kind)
        record = (struct ledger_record *)((char *)(record + 1) + record->size);
    return record;
}

static void *items_of(enum ledger_kind kind) {
    return first_of(kind) + 1;
}

static void record(void) {
    harness_start("jemalloc", "bump");
    harness_alloc(ROLE_STORAGE, 1000, 64, 0);
    KERNEL_FRAME(frame);
    kernel_enter(&frame, kernel_name("add"), NULL, NULL);
    harness_alloc(ROLE_WORKSPACE, 2000, 64, 0);
    bytes = harness_ledger(&size);
}

TestSuite(reader, .init = record);

static void expect_refusal(size_t count, const char *cause) {
    cr_assert_null(reports_read(bytes, count, false, &error));
    cr_assert(strstr(error.text, cause), "%s", error.text);
}

static json_t *read_whole(void) {
    json_t *report = reports_read(bytes, size, omit_printed, &error);
    cr_assert(report, "%s", error.text);
    return report;
}

Test(reader, refuses_every_cut) {
    for (size_t count = 1; count < size; count += count < 64 || size - count < 2000 ? 1 : 997)
        expect_refusal(count, "cut short");
}

Test(reader, refuses_a_newer_version) {
    header()->version++;
    expect_refusal(size, "newer tvmem");
}

Test(reader, refuses_an_oversized_claim) {
    header()->used = UINT32_MAX - 7;
    expect_refusal(size, "too large");
}

Test(reader, refuses_a_finished_ledger_that_does_not_add_up) {
    struct ledger_device *cpu = items_of(RECORD_DEVICE);
    header()->finished = 1;
    header()->start_ticks = 0;
    cpu->level.peak++;
    expect_refusal(size, "do not add up");
}

Test(reader, refuses_items_that_are_shorter_than_any_writers) {
    first_of(RECORD_SCOPE)->item_size -= 8;
    expect_refusal(size, "is not valid");
}

Test(reader, refuses_a_table_that_counts_more_than_it_holds) {
    first_of(RECORD_WARNING)->count = 17;
    expect_refusal(size, "is not valid");
}

Test(reader, refuses_a_ledger_without_totals) {
    first_of(RECORD_TOTALS)->kind = 1000;
    expect_refusal(size, "totals are missing");
}

Test(reader, says_what_was_in_flight) {
    struct ledger_totals *totals = items_of(RECORD_TOTALS);
    header()->start_ticks = first_of(RECORD_WARNING)->count = 0;
    totals->in_flight = 1;
    totals->in_flight_scope = 0;
    totals->in_flight_bytes = 3 * MIB;
    OWNED_JSON *report = read_whole();
    const char *warning = json_string_value(json_array_get(json_object_get(report, "warnings"), 0));
    cr_assert(strstr(warning, "3.0 MiB in cpu:0/storage/global was in flight"), "%s", warning);
}

Test(reader, says_when_small_workspace_has_passed_the_peak) {
    header()->start_ticks = first_of(RECORD_WARNING)->count = 0;
    const struct ledger_level *cpu = &((struct ledger_device *)items_of(RECORD_DEVICE))->level;
    struct ledger_site *site = items_of(RECORD_SITE);
    site->small_live += cpu->peak + MIB;
    OWNED_JSON *report = read_whole();
    const char *warning = json_string_value(json_array_get(json_object_get(report, "warnings"), 0));
    cr_assert(warning && strstr(warning, "in the CPU's workspace was in flight"), "%s", warning);
}

Test(reader, takes_a_field_that_the_writer_did_not_have_as_unknown) {
    OWNED_JSON *known = read_whole();
    cr_assert(number(json_object_get(known, "totals"), "peak_rss_bytes") > 0);
    first_of(RECORD_TOTALS)->item_size = offsetof(struct ledger_totals, peak_rss);
    OWNED_JSON *report = read_whole();
    const json_t *totals = json_object_get(report, "totals");
    cr_assert(json_is_null(json_object_get(totals, "peak_rss_bytes")));
    cr_assert_eq(number(totals, "peak_bytes"), 3000);
}

Test(reader, keeps_a_sum_of_unknown_counters_unknown) {
    uint64_t sum = 0;
    counters_add(&sum, 3);
    counters_add(&sum, 4);
    cr_assert(counters_reported(sum).known && counters_reported(sum).value == 7);
    counters_add(&sum, LEDGER_UNKNOWN);
    counters_add(&sum, LEDGER_UNKNOWN);
    counters_add(&sum, 5);
    cr_assert_not(counters_reported(sum).known);
}

static void expect_warnings(const char *expected) {
    OWNED_JSON *report = read_whole();
    OWNED_TEXT *listed = json_dumps(json_object_get(report, "warnings"), JSON_COMPACT);
    cr_assert(strcmp(listed, expected) == 0, "%s", listed);
}

static void append(const void *part, size_t part_size) {
    char *longer = realloc(bytes, size + part_size);
    cr_assert(longer);
    bytes = longer;
    memcpy(bytes + size, part, part_size);
    size += part_size;
    header()->used = (uint32_t)size;
}

// An empty ledger of version 1, by the offsets that it was released with.
static void make_version_1(void) {
    enum { PID = 16, DEVICE_COUNT = 128, WARNING_COUNT = 140, WARNINGS = 4248, HEADER = 90776 };
    free(bytes);
    size = HEADER;
    bytes = calloc(size, 1);
    memcpy(bytes, LEDGER_MAGIC, sizeof header()->magic);
    header()->version = 1;
    bytes[PID] = bytes[DEVICE_COUNT] = bytes[WARNING_COUNT] = bytes[WARNINGS] = 1;
    memcpy(bytes + WARNINGS + 8, "first", sizeof "first");
}

static void append_version_1_text(const char *body, uint32_t body_size) {
    char padded[16];
    memset(padded, 'N', sizeof padded); // padding must not be taken for a mark
    memcpy(padded, body, body_size);
    append((uint32_t[]){RECORD_TEXT, body_size}, 8);
    append(padded, round_up(body_size, 8));
}

#define APPEND_TEXT(literal) append_version_1_text(literal, sizeof(literal))

Test(reader, migrates_the_warnings_that_version_1_kept_as_texts) {
    make_version_1();
    APPEND_TEXT("\0Pprinted");
    APPEND_TEXT("");
    APPEND_TEXT("ONNX");
    APPEND_TEXT("\0Xunknown");
    APPEND_TEXT("\0Nquiet");
    expect_warnings("[\"first\",\"printed\",\"quiet\"]");
    omit_printed = true;
    expect_warnings("[\"first\",\"quiet\"]");
}

Test(reader, refuses_a_flood_of_warnings_that_would_take_many_times_the_file) {
    make_version_1();
    size_t start = size;
    APPEND_TEXT("\0Px");
    for (int doublings = 0; doublings < 17; doublings++) {
        char *copy = malloc(size - start);
        cr_assert(copy);
        append(memcpy(copy, bytes + start, size - start), size - start);
        free(copy);
    }
    expect_refusal(size, "too many warnings");
}

Test(reader, survives_seeded_corruption) {
    static const enum ledger_kind kinds[] = {RECORD_TOTALS, RECORD_SITE, RECORD_SCOPE,
                                             RECORD_DEVICE, RECORD_THREAD};
    size_t regions[COUNT_OF(kinds) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        regions[i + 1] = (size_t)((char *)first_of(kinds[i]) - bytes);
    uint64_t seed = 1;
    int refused = 0;
    for (size_t trial = 0; trial < 3000; trial++) {
        size_t region = regions[trial % COUNT_OF(regions)];
        size_t at = region + harness_random(&seed) % min_u64(size - region, trial % 5 ? 1000 : 100);
        char original = bytes[at];
        bytes[at] = (char)harness_random(&seed);
        refused += !reports_print(bytes, size);
        bytes[at] = original;
    }
    cr_assert(refused > 100 && refused < 2900, "%d", refused);
}

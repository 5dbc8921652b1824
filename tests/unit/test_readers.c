// The ledger reader on damaged files.
#include "harness.h"
#include "report/load.h"
#include "report/text.h"
#include "runtime/kernel.h"

#include <stdlib.h>
#include <string.h>

static char *bytes;
static size_t size;
static struct error error;
static bool omit_printed;

static void record(void) {
    harness_start("jemalloc", "bump");
    harness_alloc(ROLE_STORAGE, 1000, 64, 0);
    KERNEL_FRAME(frame);
    kernel_enter(&frame, kernel_name("add"), NULL, NULL);
    harness_alloc(ROLE_WORKSPACE, 2000, 64, 0);
    bytes = harness_ledger(&size);
}

TestSuite(reader, .init = record);

static json_t *read_first(size_t count) {
    FILE *stream = fmemopen(bytes, count, "r");
    struct symbols *symbols = symbols_open();
    json_t *report = report_read(stream, symbols, omit_printed, &error);
    symbols_close(symbols);
    fclose(stream);
    return report;
}

static void expect_refusal(size_t count, const char *cause) {
    cr_assert_null(read_first(count));
    cr_assert(strstr(error.text, cause), "%s", error.text);
}

Test(reader, refuses_every_cut) {
    for (size_t count = 1; count < size;
         count += count < 64 || count > sizeof(struct ledger_header) ? 1 : 997)
        expect_refusal(count, "cut short");
}

Test(reader, refuses_a_newer_version) {
    ((struct ledger_header *)bytes)->version++;
    expect_refusal(size, "newer tvmem");
}

Test(reader, refuses_an_oversized_claim) {
    ((struct ledger_header *)bytes)->used = UINT32_MAX - 7;
    expect_refusal(size, "too large");
}

Test(reader, refuses_a_finished_ledger_that_does_not_add_up) {
    struct ledger_header *header = (struct ledger_header *)bytes;
    header->finished = 1;
    header->start_ticks = 0;
    header->devices[0].level.peak++;
    expect_refusal(size, "do not add up");
}

Test(reader, says_what_was_in_flight) {
    struct ledger_header *header = (struct ledger_header *)bytes;
    header->start_ticks = header->warning_count = 0;
    header->in_flight = 1;
    header->in_flight_scope = 0;
    header->in_flight_bytes = 3 * MIB;
    OWNED_JSON *report = read_first(size);
    const char *warning = json_string_value(json_array_get(json_object_get(report, "warnings"), 0));
    cr_assert(strstr(warning, "3.0 MiB in cpu:0/storage/global was in flight"), "%s", warning);
}

static void append_text(const char *body, uint32_t body_size) {
    size_t end = size + sizeof(struct ledger_record) + round_up(body_size, 8);
    char *longer = realloc(bytes, end);
    cr_assert(longer);
    bytes = longer;
    struct ledger_header *header = (struct ledger_header *)bytes;
    *(struct ledger_record *)(bytes + size) = (struct ledger_record){RECORD_TEXT, body_size};
    char *stored = ledger_body(header, (ledger_ref)size);
    memset(stored, 'N', round_up(body_size, 8)); // padding must not be taken for a mark
    memcpy(stored, body, body_size);
    header->used = (uint32_t)end;
    size = end;
}

#define APPEND_TEXT(literal) append_text(literal, sizeof(literal))

static void expect_warnings(const char *expected) {
    OWNED_JSON *report = read_first(size);
    OWNED_TEXT *listed = json_dumps(json_object_get(report, "warnings"), JSON_COMPACT);
    cr_assert(listed && strcmp(listed, expected) == 0, "%s", listed ? listed : error.text);
}

Test(reader, lists_the_warnings_that_the_header_could_not_hold) {
    struct ledger_header *header = (struct ledger_header *)bytes;
    header->warning_count = 1;
    header->warnings[0] = (struct ledger_warning){.ready = 1, .text = "first"};
    APPEND_TEXT("\0Pprinted");
    APPEND_TEXT("");
    APPEND_TEXT("ONNX");
    APPEND_TEXT("\0Xunknown");
    APPEND_TEXT("\0Nquiet");
    expect_warnings("[\"first\",\"printed\",\"quiet\"]");
    omit_printed = true;
    expect_warnings("[\"first\",\"quiet\"]");
}

Test(reader, survives_seeded_corruption) {
    static const size_t regions[] = {0, offsetof(struct ledger_header, devices),
                                     offsetof(struct ledger_header, scopes),
                                     sizeof(struct ledger_header)};
    uint64_t seed = 1;
    int refused = 0;
    FILE *sink = fopen("/dev/null", "we");
    for (int trial = 0; trial < 3000; trial++) {
        size_t at =
            regions[trial % COUNT_OF(regions)] + harness_random(&seed) % (trial % 4 ? 1000 : 150);
        char original = bytes[at];
        bytes[at] = (char)harness_random(&seed);
        OWNED_JSON *report = read_first(size);
        refused += !report;
        if (report)
            text_report(&(struct terminal){.out = sink, .columns = 80}, report, BY_SITE, 5);
        bytes[at] = original;
    }
    fclose(sink);
    cr_assert(refused > 100 && refused < 2900, "%d", refused);
}

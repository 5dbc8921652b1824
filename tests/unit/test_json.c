// The JSON reader and writer on files that tvmem did not write.
#include "harness.h"
#include "reports.h"
#include "tool/formats/json/json_reader.h"
#include "tool/formats/json/json_writer.h"

#include <string.h>

#define FIGURES "\"allocations\": 1, \"peak_bytes\": 2, \"live_bytes\": 3"
#define COUNTS "\"allocations\": 1, \"bytes_at_peak\": 2, \"live_bytes\": 3"

// The least that a report needs, around `sites` and `more`, laid out as the writer does.
#define REPORT(sites, more)                                                  \
    "{\n  \"sites\": " sites ",\n  \"finished\": true,\n  \"hooks\": [],\n"  \
    "  \"warnings\": [],\n  \"totals\": {" FIGURES "},\n  \"scopes\": [],\n" \
    "  \"findings\": [],\n  \"schema\": 1" more "\n}\n"
#define TIMELINE ",\n  \"timeline\": []"
#define ONE_SITE(members) "[\n    {\"scope\": \"s\", " COUNTS ", " members "}\n  ]"

static struct error error;

static char *rewrite(const char *json) {
    return reports_write(json, strlen(json), false, &error);
}

static void expect_echo(const char *json) {
    OWNED_TEXT *written = rewrite(json);
    cr_assert(written, "%s", error.text);
    cr_assert_str_eq(written, json);
}

static void expect_refusal(const char *json, const char *cause) {
    OWNED_TEXT *written = rewrite(json);
    cr_assert_null(written);
    cr_assert(strstr(error.text, cause), "%s", error.text);
}

Test(json, keeps_the_order_of_keys_and_leaves_absent_ones_out) {
    expect_echo(REPORT(ONE_SITE("\"frames\": [{}, {\"line\": 4, \"file\": \"a\"}]"), TIMELINE));
}

Test(json, keeps_unknown_keys_at_every_level) {
    expect_echo(
        REPORT(ONE_SITE("\"frames\": [{\"a\": {\"b\": [1.5, \"\\\"],:\"]}}], \"tag\": null"),
               TIMELINE ",\n  \"moods\": [\n    {\"n\": []},\n    7\n  ],\n"
                        "  \"\\u00E9\\u007f\": {\"parts\": [1, 2]}"));
}

Test(json, keeps_values_that_the_structs_would_change) {
    expect_echo(REPORT(ONE_SITE("\"frames\": [{\"line\": 0, \"python\": false}, {\"line\": null}], "
                                "\"largest_bytes\": null, \"frees\": null, \"shape\": []"),
                       ",\n  \"devices\": null,\n"
                       "  \"timeline\": [\n    {\"seconds\": 3, \"live_bytes\": 0}\n  ]"));
}

Test(json, shares_equal_frames_and_texts) {
    static char json[] =
        REPORT(ONE_SITE("\"frames\": [{\"file\": \"s\"}, {\"file\": \"s\"}]"), TIMELINE);
    FILE *stream = fmemopen(json, strlen(json), "r");
    OWNED_REPORT *report = json_reader_read(stream, &error);
    fclose(stream);
    const struct report_site *site = &report->sites.items[0];
    cr_assert_eq(site->frames.items[0], site->frames.items[1]);
    cr_assert_eq(site->frames.items[0]->file, site->scope);
}

Test(json, refuses_a_needed_value_that_is_absent_null_or_mistyped) {
    expect_refusal(REPORT("[]", ""), "lacks \"timeline\" in the top level");
    expect_refusal(REPORT("null", TIMELINE), "\"sites\" in the top level is not a list of objects");
    expect_refusal(REPORT("[1]", TIMELINE), "\"sites\" in the top level is not a list of objects");
    expect_refusal(REPORT(ONE_SITE("\"a\": 1"), TIMELINE), "lacks \"frames\" in sites[0]");
    expect_refusal(REPORT(ONE_SITE("\"frames\": [{\"line\": -1}]"), TIMELINE),
                   "\"line\" in sites[0].frames[0] is not a whole number from 0 up");
    expect_refusal(REPORT(ONE_SITE("\"frames\": [], \"frees\": \"many\""), TIMELINE),
                   "\"frees\" in sites[0] is not a whole number from 0 up");
}

Test(json, takes_a_whole_number_with_a_decimal_point) {
    static char json[] = REPORT(ONE_SITE("\"frames\": [], \"frees\": 6.0e7"), TIMELINE);
    FILE *stream = fmemopen(json, strlen(json), "r");
    OWNED_REPORT *report = json_reader_read(stream, &error);
    fclose(stream);
    cr_assert_eq(report->sites.items[0].counts.frees, 60000000);
    expect_refusal(REPORT(ONE_SITE("\"frames\": [], \"frees\": 1.5"), TIMELINE), "whole number");
    expect_refusal(REPORT(ONE_SITE("\"frames\": [], \"frees\": 1e19"), TIMELINE), "whole number");
}

Test(json, names_broken_syntax_and_a_newer_schema_before_a_wrong_value) {
    expect_refusal("{\"sites\": [1], \"schema\": 2}", "newer tvmem");
    expect_refusal("{\"sites\": [1], \"schema\": 1,\n}", "line 2: string or '}' expected");
}

Test(json, names_the_place_of_a_syntax_error) {
    expect_refusal("{\"a\": [{},\n{}\n{}]}", "line 3: ']' expected near '{'");
    expect_refusal("{\"a\": tr", "cut short");
    expect_refusal("{\"a\": \"\\u0000\"}", "\\u0000 in a string");
    expect_refusal("{\"a\": [1,]}", "unexpected token near ']'");
    expect_refusal("{\"a\"\n1}", "line 2: ':' expected");
    expect_refusal("{\"a\": 1 \"b\": 2}", "'}' expected");
    expect_refusal("{\"a\": 1, \"a\": 2}", "duplicate object key");
    expect_refusal(REPORT("[]", TIMELINE) "x", "line 12: end of file expected");
}

Test(json, refuses_every_cut) {
    static const char json[] = REPORT(ONE_SITE("\"frames\": [{\"line\": 12}]"), TIMELINE);
    for (size_t size = 1; size < strlen(json) - strlen("\n"); size++) {
        cr_assert_null(reports_write(json, size, false, &error));
        cr_assert(strstr(error.text, "cut short") || strstr(error.text, "not valid"), "%s",
                  error.text);
    }
}

Test(json, names_the_line_of_a_nul_byte) {
    static const char json[] = "\n{\"schema\":\n1\0}";
    cr_assert_null(reports_write(json, sizeof json - 1, false, &error));
    cr_assert(strstr(error.text, "line 3, by a NUL byte"), "%s", error.text);
    static const char whole[] = REPORT("[]", TIMELINE);
    cr_assert_null(reports_write(whole, sizeof whole, false, &error));
    cr_assert(strstr(error.text, "NUL"), "%s", error.text);
}

Test(json, writes_a_changed_report_from_its_members) {
    static char json[] = REPORT("[]", TIMELINE ", \"pid\": 1");
    FILE *stream = fmemopen(json, strlen(json), "r");
    OWNED_REPORT *report = json_reader_read(stream, &error);
    fclose(stream);
    report_drop_json(report);
    report->pid = 2;
    OWNED_JSON *written = json_writer_report(report);
    cr_assert_eq(number(written, "pid"), 2);
}

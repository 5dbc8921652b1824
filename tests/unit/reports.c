// Loads a report as the tool does, writes it as JSON, and has jansson parse that.
#include "reports.h"

#include "harness.h"
#include "tool/formats/json/json_writer.h"
#include "tool/formats/text/text.h"
#include "tool/load.h"
#include "tool/model/str.h"

static struct report *load(const char *bytes, size_t size, bool omit_printed, struct error *error) {
    FILE *stream = fmemopen((void *)bytes, size, "r");
    struct symbols *symbols = symbols_open();
    struct report *report = load_stream(stream, symbols, omit_printed, error);
    symbols_close(symbols);
    fclose(stream);
    return report;
}

char *reports_write(const char *bytes, size_t size, bool omit_printed, struct error *error) {
    OWNED_REPORT *report = load(bytes, size, omit_printed, error);
    if (!report)
        return NULL;
    struct buffer buffer;
    json_text_print(buffer_open(&buffer), json_writer_report(report));
    return buffer_take(&buffer);
}

json_t *reports_read(const char *bytes, size_t size, bool omit_printed, struct error *error) {
    OWNED_TEXT *written = reports_write(bytes, size, omit_printed, error);
    if (!written)
        return NULL;
    json_error_t problem;
    json_t *report = json_loads(written, JSON_REJECT_DUPLICATES, &problem);
    cr_assert(report, "%s", problem.text);
    return report;
}

bool reports_print(const char *bytes, size_t size) {
    struct error error;
    OWNED_REPORT *report = load(bytes, size, false, &error);
    if (!report)
        return false;
    FILE *sink = fopen("/dev/null", "we");
    text_report(&(struct terminal){.out = sink, .columns = 80}, report, BY_SITE, 5);
    fclose(sink);
    return true;
}

json_t *harness_report(void) {
    size_t size;
    struct error error;
    OWNED_TEXT *bytes = harness_ledger(&size);
    json_t *report = reports_read(bytes, size, false, &error);
    cr_assert(report, "%s", error.text);
    return report;
}

uint64_t number(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    cr_assert(json_is_integer(value), "no number under \"%s\"", key);
    return (uint64_t)json_integer_value(value);
}

const char *text(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    cr_assert(json_is_string(value), "no text under \"%s\"", key);
    return json_string_value(value);
}

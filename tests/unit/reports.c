// See reports.h.
#include "reports.h"

#include "harness.h"
#include "report/load.h"
#include "report/text.h"

json_t *reports_read(char *bytes, size_t size, bool omit_printed, struct error *error) {
    model_start();
    FILE *stream = fmemopen(bytes, size, "r");
    struct symbols *symbols = symbols_open();
    json_t *report = report_read(stream, symbols, omit_printed, error);
    symbols_close(symbols);
    fclose(stream);
    return report;
}

bool reports_print(char *bytes, size_t size) {
    struct error error;
    OWNED_JSON *report = reports_read(bytes, size, false, &error);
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
